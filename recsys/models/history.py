"""History encoders. Each gives, in one pass, the user's state after every event."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from recsys.models.attention import Bias, attend
from recsys.models.dropout import Dropout

ATTENTION_GAIN = 0.3


class HistoryEncoder(nn.Module):
    """Turns the tokens of packed histories into a state after each event."""

    def forward(self, tokens: Tensor, places: Tensor, wanted: Tensor) -> Tensor:
        """[R, W, d] tokens and their [R, W] places to the [P, d] states at flat slots `wanted`.

        A state may depend only on its own slot, and on as many slots before it as its place says.
        """
        raise NotImplementedError


class MeanPooling(HistoryEncoder):
    """A state is the mean of the tokens so far."""

    def forward(self, tokens: Tensor, places: Tensor, wanted: Tensor) -> Tensor:
        totals = nn.functional.pad(tokens.float().cumsum(1), (0, 0, 1, 0)).flatten(0, 1)
        ends = wanted + wanted // places.shape[1] + 1
        counts = places.flatten()[wanted] + 1
        sums = totals.index_select(0, ends) - totals.index_select(0, ends - counts)
        return sums / counts[:, None]


class CausalAttention(HistoryEncoder):
    """Pre-norm blocks that share a learned bias for each head and distance.

    Their output is added to the history's mean, which holds lasting taste better than they do.
    """

    def __init__(
        self, dimension: int, blocks: int, heads: int, expansion: int, length: int, dropout: float
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            Block(dimension, heads, expansion, dropout) for _ in range(blocks)
        )
        self.mean = MeanPooling()
        self.norm = nn.LayerNorm(dimension)
        nn.init.constant_(self.norm.weight, ATTENTION_GAIN)
        # Heads start out preferring recent events, each to its own degree.
        slopes = torch.linspace(1.5, 0.5, heads)[:, None]
        self.distance_bias = nn.Parameter(-slopes * torch.arange(length).log1p())

    def forward(self, tokens: Tensor, places: Tensor, wanted: Tensor) -> Tensor:
        bias = Bias.of(self.distance_bias, places)
        states = tokens.flatten(0, 1)
        *earlier, last = cast(Iterable[Block], self.blocks)
        for block in earlier:
            states = block.transform(block.attend(states, bias))
        states = last.transform(last.attend(states, bias).index_select(0, wanted))
        return self.norm(states) + self.mean(tokens, places, wanted)


class Block(nn.Module):
    """One pre-norm transformer block."""

    def __init__(self, dimension: int, heads: int, expansion: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(dimension)
        self.project = nn.Linear(dimension, 3 * dimension, bias=False)
        self.output = nn.Linear(dimension, dimension, bias=False)
        self.network = nn.Sequential(
            nn.LayerNorm(dimension),
            nn.Linear(dimension, expansion * dimension, bias=False),
            nn.GELU(),
            nn.Linear(expansion * dimension, dimension, bias=False),
        )
        self.dropout = Dropout(dropout)

    def attend(self, states: Tensor, bias: Bias) -> Tensor:
        """[R * W, d] to [R * W, d]."""
        rows, _, width, _ = bias.by_history.shape
        projected = self.project(self.attention_norm(states)).view(rows, width, 3, self.heads, -1)
        return states + self.dropout(self.output(attend(projected, bias)))

    def transform(self, states: Tensor) -> Tensor:
        return states + self.dropout(self.network(states))
