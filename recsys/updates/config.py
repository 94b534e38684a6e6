"""The `update` section."""

from recsys.common.settings import NonNegative, Positive, Settings, Share
from recsys.evaluation.metrics import RankingMetric


class UpdateConfig(Settings):
    """The `update` section."""

    full_learning_rate: Positive = 0.001
    """For the one epoch of a full update."""
    incremental_learning_rate: Positive = 0.001
    """For the id embeddings that an incremental update moves."""
    gate_share: Share = 0.1
    """The share of an update's users whose new events are kept from training to judge it by."""
    gate_metric: RankingMetric = "ndcg@50"
    """The metric of the gate."""
    gate_tolerance: Share = 0.05
    """An update that is clearly worse on those users, by more than this share, is refused."""
    gate_forgetting: Share = 0.3
    """The same for earlier events. The old weights were trained on them, so this is looser."""
    gate_floor: NonNegative = 0.0
    """An update whose metric is below this in either check is refused."""
