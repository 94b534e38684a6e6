"""The service's bodies, and its limits."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from recsys.common.labels import Label, Labels
from recsys.retrieval.requests import Entries, ListRequest, Reason, Request, shown_before

MAX_BODY_BYTES = 2**20
MAX_K = 1000
MAX_HISTORY = MAX_SHOWN = 5000


class _Limited(ListRequest):
    k: int = Field(default=10, gt=0, le=MAX_K, strict=True)
    """How many items to return."""

    @field_validator("cursor")
    @classmethod
    def _is_shallow(cls, cursor: str | None) -> str | None:
        if len(shown_before(cursor)) > MAX_SHOWN:
            raise ValueError(f"pages end after {MAX_SHOWN:,} items")
        return cursor


class RecommendBody(_Limited, Request):
    """A request for a user's items."""

    history: Entries | None = Field(default=None, max_length=MAX_HISTORY)
    """Items, oldest first, in place of the stored history."""
    events: Entries = Field(default_factory=list, max_length=MAX_HISTORY)
    """Fresh items, oldest first, that follow the history."""


class UserQuery(BaseModel):
    """The parameters of `GET /recommend`. Any other is refused, and not silently ignored."""

    model_config = ConfigDict(extra="forbid")

    user_id: str | None = None
    k: int = Field(default=10, gt=0, le=MAX_K)
    cursor: str | None = None
    explain: bool = False


class SimilarBody(_Limited):
    """A request for the items nearest to one."""

    item_id: Label
    user_id: Label | None = None
    """It only chooses between two releases."""


class TogetherBody(_Limited):
    """A request for what goes with a basket."""

    items: Labels = Field(max_length=MAX_HISTORY)
    user_id: Label | None = None
    """It only chooses between two releases."""


class Answer(BaseModel):
    """Items, best first, and the release that gave them."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    items: list[str]
    scores: list[float]
    source: Literal["model", "groups", "popular"]
    """`popular` when nothing was known about the user; `groups` when only a type was."""
    unknown_items: list[str]
    """Ids in the history, events or basket that the release lacks. They were left out."""
    unknown_values: dict[str, list[str]]
    """By attribute, the values in a rule that no item has."""
    cursor: str | None
    """Send it with the same request for the next page. It is null once the items have run out."""
    reasons: list[Reason] | None
    """One for each item, if the request says `explain`."""
    release: str
