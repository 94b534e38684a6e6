"""What engagement figures add to an item's scores."""

import numpy as np
import torch
from torch import Tensor, nn

from recsys.data.engagement import Predictor
from recsys.data.features import Features
from recsys.data.transforms import Field


class EngagementPrior(nn.Module):
    """A learned weight for each figure. The predictor is fitted ahead, and is kept as buffers."""

    coefficients: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, fields: list[Field], figures: int, confidence: float) -> None:
        super().__init__()
        self.confidence = confidence
        self.weights = nn.Parameter(torch.zeros(figures))
        columns = sum(field.size + field.width for field in fields)
        self.register_buffer("coefficients", torch.zeros(columns, figures))
        self.register_buffer("mean", torch.zeros(figures))
        self.register_buffer("spread", torch.ones(figures))

    def adopt(self, predictor: Predictor) -> None:
        for name, buffer in self.named_buffers():
            buffer.copy_(torch.from_numpy(getattr(predictor, name)))

    def figures(self, features: Features, totals: np.ndarray) -> np.ndarray:
        """[n, F] from the items' features and their [n, F, 2] totals."""
        predictor = Predictor(**{name: b.cpu().numpy() for name, b in self.named_buffers()})
        return predictor.blend(features.matrix(), totals, self.confidence)
