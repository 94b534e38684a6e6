"""Fitting a blend, with a softmax over each query's candidates."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from recsys.blend.blend import Blend
from recsys.blend.examples import Examples

PENALTIES = {"linear": 15.0, "traits": 60.0, "network": 8.0}
"""Ridge penalties, which are divided by the number of users."""
LINEAR_QUERIES, LINEAR_STEPS = 2048, 25
BATCH, STEPS, MAX_PASSES, LEARNING_RATE = 128, 300, 15, 0.01


class Learner(nn.Module):
    """A `Blend` over standardised inputs. The penalties pull it toward one source, the anchor."""

    def __init__(self, examples: Examples, anchor: str, hidden: int, penalty: float) -> None:
        super().__init__()
        widths = {name: signals.shape[2] for name, signals in examples.signals.items()}
        self._owners = np.repeat(list(widths), list(widths.values()))
        self._signals = torch.from_numpy(np.concatenate(list(examples.signals.values()), axis=2))
        self._traits = torch.from_numpy(np.insert(examples.traits, 0, 1, axis=1))
        self._log_counts = torch.from_numpy(examples.counts).log().clamp(min=-1e4)
        self._weights = torch.from_numpy(examples.weights / examples.weights.sum(axis=1).mean())
        self._penalty = penalty / len(np.unique(examples.users))
        self._random = torch.Generator().manual_seed(0)
        self._steps = min(STEPS, MAX_PASSES * max(len(examples.users) // BATCH, 1))

        rows = self._rows(LINEAR_QUERIES)
        listed = self._signals[rows][self._log_counts[rows] >= 0].float()
        self._mean, self._spread = listed.mean(0), listed.std(0, correction=0).clamp(min=0.05)
        self._trait_mean = self._traits.mean(0).index_fill(0, torch.tensor(0), 0)
        self._trait_spread = self._traits.std(0, correction=0).clamp(min=0.1)
        self._trait_spread[0] = 1
        self._anchor = torch.zeros(len(self._owners))
        self._anchor[self._owners.tolist().index(anchor)] = 1
        self._is_read = torch.ones(len(self._owners))

        traits, signals = self._traits.shape[1], len(self._owners)
        self.linear = nn.Parameter(torch.zeros(traits, signals))
        self.linear.data[0] = self._anchor
        self.hidden = nn.Parameter(
            torch.randn(signals, hidden, generator=self._random) / signals**0.5
        )
        self.hidden_bias = nn.Parameter(torch.zeros(traits, hidden))
        self.output = nn.Parameter(torch.zeros(hidden, 1))

    def fit(self) -> Learner:
        """Solve for the linear part on a sample, and then train every weight on all queries."""
        rows = self._rows(LINEAR_QUERIES)
        inputs = self._inputs(rows)
        solver = torch.optim.LBFGS(
            [self.linear], max_iter=LINEAR_STEPS, line_search_fn="strong_wolfe"
        )

        def closure() -> Tensor:
            solver.zero_grad()
            loss = self._loss(rows, _linear(*inputs, self.linear))
            loss.backward()
            return loss

        solver.step(closure)
        return self._descend(self._steps)

    def without(self, source: str) -> Learner:
        """Return a copy that does not read one source, and has had some steps to make up for it."""
        shared = {id(data): data for data in (self._signals, self._log_counts, self._weights)}
        copy = deepcopy(self, shared)
        copy._is_read[torch.from_numpy(self._owners == source)] = 0
        return copy._descend(self._steps // 5)

    @torch.no_grad()
    def blend(self) -> Blend:
        """Return the same function of raw signals and traits, up to a constant for each query."""
        scales, is_read = 1 / self._spread, self._is_read > 0
        # Standardising the traits is a matrix, as the first of them is always 1.
        standardise = torch.diag(1 / self._trait_spread)
        standardise[0] -= self._trait_mean / self._trait_spread
        hidden, bias = (self.hidden * scales[:, None])[is_read], standardise @ self.hidden_bias
        bias[0] -= self._mean[is_read] @ hidden
        weights = {"linear": (standardise @ self.linear * scales)[:, is_read], "hidden": hidden}
        weights |= {"hidden_bias": bias, "output": self.output}
        sources = list(dict.fromkeys(self._owners[is_read.numpy()].tolist()))
        return Blend(sources=sources, weights={name: w.tolist() for name, w in weights.items()})

    def _rows(self, count: int) -> Tensor:
        return torch.randperm(len(self._signals), generator=self._random)[:count]

    def _inputs(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        signals = self._signals[rows].float().sub_(self._mean).mul_(self._is_read / self._spread)
        return signals, (self._traits[rows] - self._trait_mean) / self._trait_spread

    def _loss(self, rows: Tensor, scores: Tensor) -> Tensor:
        shares = (scores + self._log_counts[rows]).log_softmax(1)
        # The anchor's own weight is nearly free, so with few users it is all that is left.
        change = (self.linear[0] - self._anchor) * (1 - 0.9 * self._anchor)
        network = self.hidden, self.hidden_bias[1:], self.output
        ridge = (
            PENALTIES["linear"] * change.square().sum()
            + PENALTIES["traits"] * self.linear[1:].square().sum()
            + PENALTIES["network"] * sum(weights.square().sum() for weights in network)
        )
        return -(shares * self._weights[rows]).sum(1).mean() + self._penalty * ridge

    def _descend(self, steps: int) -> Learner:
        optimizer = torch.optim.Adam(self.parameters(), fused=True)
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
            signals, traits = self._inputs(rows := self._rows(BATCH))
            hidden = (signals @ self.hidden + (traits @ self.hidden_bias)[:, None]).relu_()
            scores = _linear(signals, traits, self.linear) + (hidden @ self.output)[..., 0]
            optimizer.zero_grad()
            self._loss(rows, scores).backward()
            optimizer.step()
        return self


def _linear(signals: Tensor, traits: Tensor, weights: Tensor) -> Tensor:
    return (signals @ (traits @ weights)[..., None])[..., 0]
