"""The bulk of a batch, gathered on the training device from tables that stay there.

The host sends a few indices for each position and item. It knows every size, so it never waits.
"""

import numpy as np
import torch
from torch import Tensor

from recsys.data.features import Features
from recsys.data.ragged import offsets_of
from recsys.data.trends import TrendTable
from recsys.models.fields import FieldInputs
from recsys.training.batches.positions import Spans


class Resident:
    """Item features and trend snapshots, kept on the training device."""

    def __init__(self, items: Features, trends: TrendTable | None, device: torch.device) -> None:
        self._device, self._items = device, items
        self._tokens, self._weights = self._sent(items.tokens), self._sent(items.weights)
        self._vectors = self._sent(items.vectors)
        no_trends = np.zeros((len(items), 0, 0), dtype=np.float16)
        self._trends = self._sent(trends.inputs if trends else no_trends)

    def fields(self, items: np.ndarray, id_rows: np.ndarray) -> FieldInputs:
        starts, stops = self._items.spans(items)
        _, flat = self._expanded(starts, stops)
        return FieldInputs(
            self._sent(id_rows).long(),
            self._sent(offsets_of(stops - starts)),
            self._tokens.index_select(0, flat).long(),
            self._weights.index_select(0, flat),
            self._vectors.index_select(0, self._sent(items)),
        )

    def trends(self, items: np.ndarray) -> Tensor:
        """[n, periods, K]"""
        return self._trends.index_select(0, self._sent(items))

    def cells(self, spans: Spans, width: int) -> Tensor:
        """The flat cells of a [P, width] matrix that the spans cover."""
        rows, flat = self._expanded(spans.starts, spans.stops)
        return self._sent(spans.columns).index_select(0, flat).add_(rows, alpha=width)

    def _expanded(self, starts: np.ndarray, stops: np.ndarray) -> tuple[Tensor, Tensor]:
        """Every `range(start, stop)` end to end, after the range that each element is from."""
        offsets = offsets_of(stops - starts)
        size = int(offsets[-1])
        owners = torch.repeat_interleave(self._sent(stops - starts), output_size=size)
        shifts = self._sent(starts - offsets[:-1]).index_select(0, owners)
        return owners, shifts.add_(torch.arange(size, device=self._device))

    def _sent(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)
