"""The `negatives.mining` section."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from recsys.common.settings import AUTO, Auto, Count, Settings

MAX_RANK = 1000


def _check_band(band: tuple[int, int]) -> tuple[int, int]:
    if not 0 <= band[0] < band[1] <= MAX_RANK:
        raise ValueError(f"write [from, to], with 0 <= from < to <= {MAX_RANK}.")
    return band


Band = Annotated[tuple[int, int], AfterValidator(_check_band)]


class MiningConfig(Settings):
    """Where hard negatives come from, and how many are kept."""

    source: Literal["auto", "log", "ranker", "band", "neighbours"] = "auto"
    """`auto`: `data.funnel` if there is one, else the ranker if rows were shown and not chosen."""
    keep: Annotated[Count, Field(le=256)] = 8
    """How many of each kind are stored for a position."""
    hard_ranks: Band = (50, 150)
    """The base retriever's ranks that give hard negatives: the ranker's worst, or any at random."""
    very_hard_ranks: Band = (10, 50)
    """The same for very hard negatives."""
    epochs: Auto[Count] = AUTO
    """Of the base retriever. It has default settings, so that every trial shares it."""
    dimension: Auto[Annotated[Count, Field(multiple_of=2)]] = AUTO
    """Of the base retriever."""
    ranker_epochs: Count = 2
    """The ranker's passes over the training impressions."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Apart from the top-level seed, so that training seeds share one mining."""
