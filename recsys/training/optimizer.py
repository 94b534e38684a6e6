"""AdamW that, for a table with sparse gradients, touches only the rows in the step."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

BETAS = (0.9, 0.98)


class RowAdamW(torch.optim.Optimizer):
    def __init__(
        self,
        model: nn.Module,
        learning_rate: float,
        weight_decay: float,
        others: Mapping[str, nn.Parameter] = {},
    ) -> None:
        self._named = dict(model.named_parameters()) | dict(others)
        decays = {p: p.ndim > 1 and "bias" not in name for name, p in self._named.items()}
        groups = [
            {"params": [p for p in decays if decays[p] == on], "weight_decay": weight_decay * on}
            for on in (False, True)
        ]
        super().__init__(groups, {"lr": learning_rate})
        self.movable: dict[Tensor, Tensor] = {}
        """For a sparse table, a mask of the only rows that may move."""
        for parameter in decays:
            self.state[parameter] = {
                "mean": torch.zeros_like(parameter),
                "square": torch.zeros_like(parameter),
                "step": parameter.new_zeros(()),
            }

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
