"""The service's bodies, and its limits."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from recsys.retrieval.requests import Entries, Label, Labels, Request

MAX_BODY_BYTES = 2**20
MAX_K = 1000
MAX_HISTORY = 5000


class RecommendBody(Request):
    """A request for a user's items."""

    history: Entries | None = Field(default=None, max_length=MAX_HISTORY)
    """Items, oldest first, in place of the stored history."""
    events: Entries = Field(default_factory=list, max_length=MAX_HISTORY)
    """Fresh items, oldest first, that follow the history."""
    k: int = Field(default=10, gt=0, le=MAX_K, strict=True)
    """How many items to return."""


class UserQuery(BaseModel):
    """The parameters of `GET /recommend`. Any other is refused, and not silently ignored."""

    model_config = ConfigDict(extra="forbid")

    user_id: str | None = None
    k: int = Field(default=10, gt=0, le=MAX_K)


class SimilarBody(BaseModel):
    """A request for the items nearest to one."""

    model_config = ConfigDict(extra="forbid")

    item_id: Label
    k: int = Field(default=10, gt=0, le=MAX_K, strict=True)
    allow: Labels | None = None
    deny: Labels = []
    where: dict[str, Label | Labels] = {}


class Answer(BaseModel):
    """Items, best first, and the release that gave them."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    items: list[str]
    scores: list[float]
    source: Literal["model", "groups", "popular"]
    """`popular` when nothing was known about the user; `groups` when only a type was."""
    unknown_items: list[str]
    """Ids in the history or events that the release lacks. They were left out."""
    release: str
