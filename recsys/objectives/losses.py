"""The `loss` section. A loss is its own typed config, and gives one value for each positive."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import relu, softplus

from recsys.common.settings import AUTO, Auto, Count, NonNegative, Positive, Settings


@dataclass
class Scores:
    """Scores of P positions, already multiplied by the loss's `scale`."""

    positive: Tensor
    """[P]"""
    negative: Tensor
    """[P, N], with -inf where an item may not be that position's negative.

    The last column is always -inf.
    """
    draws: Tensor
    """[N] how often the samplers drew each column."""

    def sample(self, count: int) -> tuple[Tensor, Tensor]:
        """[P, count] negatives that follow the mix, and a 0/1 mask of the allowed ones."""
        drawn = torch.repeat_interleave(self.draws)
        picks = torch.randint(len(drawn), (len(self.positive), count), device=drawn.device)
        # Not `gather`, whose gradient copies a bfloat16 matrix to float32 and back.
        rows = torch.arange(len(picks), device=picks.device)[:, None]
        cells = drawn[picks].add_(rows, alpha=len(self.draws)).flatten()
        picked = self.negative.flatten().index_select(0, cells).view_as(picks).float()
        allowed = picked != -torch.inf
        return picked.where(allowed, 0), allowed.float()


class Loss(Settings):
    """The `loss` section. Calling it on a step's scores gives each positive's loss."""

    @property
    def scale(self) -> float:
        """What multiplies the cosines. It is applied to the user vectors, where it costs least."""
        return 1.0

    @property
    def subtracts_log_q(self) -> bool:
        return False

    @abstractmethod
    def __call__(self, scores: Scores) -> Tensor:
        """[P]"""


class Softmax(Loss):
    """Sampled softmax over the step's pool of negatives."""

    temperature: Auto[Positive] = AUTO
    """Divides the cosines. Lower values attend more to the hardest negatives."""
    log_q: bool = True
    """Whether to correct for how negatives were sampled, which restores the full softmax."""

    @property
    def scale(self) -> float:
        return 1 / self.temperature

    @property
    def subtracts_log_q(self) -> bool:
        return self.log_q

    def __call__(self, scores: Scores) -> Tensor:
        loss: Tensor = _CrossEntropy.apply(scores.positive, scores.negative)
        return loss


class Triplet(Loss):
    """A pairwise loss. A subclass writes the `penalty` of one pair."""

    negatives_per_positive: Count = 64
    """The loss is their mean, so a margin means the same at any count."""

    @abstractmethod
    def penalty(self, lead: Tensor) -> Tensor:
        """The cost of a negative that scores `lead` above its positive."""

    def __call__(self, scores: Scores) -> Tensor:
        negative, allowed = scores.sample(self.negatives_per_positive)
        penalties = self.penalty(negative - scores.positive[:, None])
        return (penalties * allowed).sum(1) / allowed.sum(1).clamp(min=1)


class TripletHinge(Triplet):
    """A negative costs nothing once the positive leads it by the margin."""

    margin: NonNegative = 0.3
    """How far the positive's cosine should lead."""

    def penalty(self, lead: Tensor) -> Tensor:
        return relu(lead + self.margin)


class TripletLogistic(Triplet):
    """A smooth pairwise loss, as in BPR."""

    sigma: Positive = 10.0
    """Multiplies the difference of cosines."""

    @property
    def scale(self) -> float:
        return self.sigma

    def penalty(self, lead: Tensor) -> Tensor:
        return softplus(lead)


class Pointwise(Loss):
    """Binary cross-entropy on each pair alone."""

    negatives_per_positive: Count = 3
    """Each counts as much as the positive."""
    sharpness: Positive = 10.0
    """A pair's logit is sharpness * cosine + bias."""
    bias: float = -2.0
    """See sharpness."""

    @property
    def scale(self) -> float:
        return self.sharpness

    def __call__(self, scores: Scores) -> Tensor:
        negative, allowed = scores.sample(self.negatives_per_positive)
        misses = softplus(-(scores.positive + self.bias))
        return misses + (softplus(negative + self.bias) * allowed).sum(1)


class _CrossEntropy(torch.autograd.Function):
    """Cross-entropy in one pass over the [P, N] matrix each way, where the stock one takes six."""

    @staticmethod
    def forward(ctx: Any, positive: Tensor, negative: Tensor) -> Tensor:
        logits = negative.data
        logits[:, -1] = positive
        with torch.autocast(logits.device.type, enabled=False):
            shares = logits.softmax(1)
        own = shares[:, -1].to(positive.dtype, copy=True)
        logits[:, -1], shares[:, -1] = -torch.inf, 0
        ctx.save_for_backward(own, shares)
        return -own.clamp(min=1e-37).log()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        own, shares = ctx.saved_tensors
        return gradient * (own - 1), shares.mul_(gradient[:, None].to(shares.dtype))
