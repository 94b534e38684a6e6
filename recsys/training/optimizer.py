"""AdamW that, for a table with sparse gradients, touches only the rows in the step."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

BETAS = (0.9, 0.98)


class RowAdamW(torch.optim.Optimizer):
    """Fused AdamW over dense parameters, and over the touched rows of sparse tables."""

    def __init__(
        self,
        model: nn.Module,
        learning_rate: float,
        weight_decay: float,
        others: Mapping[str, nn.Parameter] = {},
        speeds: Mapping[str, float] = {},
        state: Mapping[str, Tensor] = {},
    ) -> None:
        """`speeds` multiplies the learning rate of the parameters that it names.

        `state` is the `tensors` of an earlier optimiser, which this one takes over.
        """
        self._named = dict(model.named_parameters()) | dict(others)
        groups = defaultdict(list)
        for name, parameter in self._named.items():
            decays = parameter.ndim > 1 and "bias" not in name
            groups[weight_decay * decays, speeds.get(name, 1.0)].append(parameter)
        super().__init__(
            [
                {"params": members, "weight_decay": decay / speed, "speed": speed}
                for (decay, speed), members in groups.items()
            ],
            {},
        )
        self.set_learning_rate(learning_rate)
        self.movable: dict[Tensor, Tensor] = {}
        """For a sparse table, a mask of the only rows that may move."""
        for name, parameter in self._named.items():
            shapes = {"mean": parameter.shape, "square": parameter.shape, "step": ()}
            self.state[parameter] = {
                key: state[f"{name}/{key}"].to(parameter.device)
                if state
                else parameter.new_zeros(shape)
                for key, shape in shapes.items()
            }

    def set_learning_rate(self, rate: float) -> None:
        for group in self.param_groups:
            group["lr"] = rate * group["speed"]

    def tensors(self) -> dict[str, Tensor]:
        """The live state, by names such as `items.fields.ids.weight/mean`."""
        return {
            f"{name}/{key}": tensor
            for name, parameter in self._named.items()
            for key, tensor in self.state[parameter].items()
        }

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                self._update(group)
        return loss

    def _update(self, group: dict[str, Any]) -> None:
        updates, write_backs = [], []
        for parameter in group["params"]:
            if parameter.grad is None:
                continue
            state, gradient = self.state[parameter], parameter.grad
            tensors = [parameter, state["mean"], state["square"]]
            if gradient.is_sparse:
                gradient = gradient.coalesce()
                rows, gradient = gradient.indices()[0], gradient.values()
                if parameter in self.movable:
                    kept = self.movable[parameter][rows]
                    rows, gradient = rows[kept], gradient[kept]
                tables, tensors = tensors, [table.index_select(0, rows) for table in tensors]
                write_backs += [(table, rows, t) for table, t in zip(tables, tensors, strict=True)]
            updates.append((*tensors, gradient.contiguous(), state["step"]))
        if updates:
            weights, means, squares, gradients, steps = map(list, zip(*updates, strict=True))
            adamw(
                *(weights, gradients, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                beta1=BETAS[0],
                beta2=BETAS[1],
                lr=group["lr"],
                weight_decay=group["weight_decay"],
                eps=1e-8,
                maximize=False,
            )
        for table, rows, updated in write_backs:
            table.index_copy_(0, rows, updated)
