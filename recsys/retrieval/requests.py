"""What can be asked of a Retriever, and what it answers. The HTTP service uses the same types."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_core import to_json

from recsys.blend.rules import Rules
from recsys.common.errors import QueryError, suggest
from recsys.common.labels import Label, Labels, split_tags
from recsys.data import transforms
from recsys.data.histories import SECOND, UNTIMED

_IDS = TypeAdapter(list[str])
_Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e30, le=1e30)]
_VALUES: dict[str, TypeAdapter[Any]] = {
    "category": TypeAdapter(Label),
    "tags": TypeAdapter(list[Label]),
    "number": TypeAdapter(_Number),
    "date": TypeAdapter(datetime | date),
    "text": TypeAdapter(str),
    "vector": TypeAdapter(list[_Number]),
}


def _moment(value: Any) -> Any:
    """Eight digits are a date, which pydantic would read as seconds in 1970."""
    is_date = isinstance(value, str | int) and re.fullmatch(r"(19|20)\d{6}", str(value))
    return datetime.fromisoformat(str(value)) if is_date else value


class Event(BaseModel):
    """An item in a history, with its time or its type."""

    model_config = ConfigDict(extra="forbid")

    item_id: Label
    time: Annotated[datetime | None, BeforeValidator(_moment)] = None
    """ISO text, or Unix seconds or milliseconds. With no zone it is UTC."""
    type: Label | None = None
    """A value of `data.event_column`. By default the commonest type of positive."""

    @model_validator(mode="after")
    def _fits(self) -> Event:
        if self.time and not 1700 < self.time.year < 2250:
            raise ValueError("the time must lie between the years 1700 and 2250")
        return self


Entry = Annotated[
    Annotated[Label, Tag("id")] | Annotated[Event, Tag("event")],
    Discriminator(lambda value: "event" if isinstance(value, dict | Event) else "id"),
]
"""An entry of a history: an item's id, or an `Event`."""
Entries = Annotated[list[Entry], Field(fail_fast=True)]


class ListRequest(Rules):
    """What every kind of request can say of its list, beside the `Rules`."""

    allow: Labels | None = None
    """Only these items may be returned."""
    k: int = Field(default=10, gt=0, strict=True)
    """How many items to return."""
    cursor: str | None = None
    """From the answer with the page before."""
    explain: bool = False
    """Whether the answer has `reasons`."""

    def about(self, items: Iterable[Any]) -> Request:
        """Return the request whose history is these items, as `similar` and `together` take it."""
        own = {name: getattr(self, name) for name in ListRequest.model_fields}
        return parse_request(history=list(items), **own)


class Request(ListRequest):
    """One user's request for items. Every field is optional."""

    user_id: Label | None = None
    """A stored user's history and profile are used unless they are given here."""
    history: Entries | None = None
    """Items, oldest first, in place of the stored history."""
    events: Entries = Field(default_factory=list)
    """Fresh items, oldest first, that follow the history."""
    profile: dict[str, Any] | None = None
    """User features by name, in place of the stored ones."""
    context: dict[str, Any] = Field(default_factory=dict)
    """Context features by name."""


@dataclass
class Reason:
    """Why one item is in a list."""

    source: str
    """The source that proposed it at the highest rank, or `new_items` for a reserved place."""
    events: list[str]
    """Up to three items of the history without which its score would fall most."""


@dataclass
class Recommendation:
    """The items for one request, best first."""

    items: list[str]
    scores: list[float]
    source: Literal["model", "groups", "popular"] = "model"
    """`popular` when nothing was known about the user; `groups` when only a type was."""
    unknown_items: list[str] = field(default_factory=list)
    """Ids in the history, events or basket that the release lacks. They were left out."""
    unknown_values: dict[str, list[str]] = field(default_factory=dict)
    """By attribute, the values in a rule that no item has."""
    cursor: str | None = None
    """Send it with the same request for the next page. None once the items have run out."""
    reasons: list[Reason] | None = None
    """One for each item, if the request says `explain`."""


def cursor_after(shown: list[str]) -> str:
    """A cursor holds the ids so far, so any worker and any later release can carry on from it."""
    return urlsafe_b64encode(to_json(shown)).decode().rstrip("=")


def shown_before(cursor: str | None) -> list[str]:
    """Return the ids that a cursor holds."""
    try:
        return _IDS.validate_json(urlsafe_b64decode(cursor + "==")) if cursor else []
    except ValueError:
        raise QueryError("cursor: send it as the answer with the page before gave it.") from None


def parse_request(kind: type[ListRequest] = Request, /, **fields: Any) -> Any:
    """Return a request, or raise a `QueryError` that names the wrong field."""
    try:
        return kind(**fields)
    except ValidationError as error:
        raise QueryError(first_problem(error.errors())) from None


def first_problem(errors: Sequence[Any]) -> str:
    """The first of pydantic's errors, without the input."""
    place = [str(key) for key in errors[0]["loc"] if "[" not in str(key)]
    place = [key for key in place if key not in ("id", "event")]
    return f"{'.'.join(place) or 'body'}: {errors[0]['msg']}"


def nanoseconds(event: str | Event) -> int:
    """Return an event's time, or `UNTIMED` for a bare id."""
    if isinstance(event, str) or event.time is None:
        return UNTIMED
    moment = _aware(event.time)
    return int(moment.replace(microsecond=0).timestamp()) * SECOND + moment.microsecond * 1000


def feature_columns(
    fields: list[transforms.Field], rows: list[dict[str, Any]], what: str
) -> dict[str, list[Any]]:
    """Check rows of raw feature values, and turn them into the columns that `Features` encodes."""
    kinds = {field.name: field for field in fields}
    for name in {name for row in rows for name in row} - set(kinds):
        raise QueryError(f"The model has no {what} feature '{name}'. {suggest(name, kinds)}")
    return {name: [_value(kinds[name], row.get(name)) for row in rows] for name in kinds}


def _value(field: transforms.Field, value: Any) -> Any:
    if value is None or (isinstance(value, str) and not value):
        return None
    if isinstance(value, str) and field.kind == "tags":
        value = split_tags(value, field.separator)
    if isinstance(value, str) and field.encoder:
        from recsys.data.text import encode_texts

        return encode_texts(field.encoder, [value])[0]
    try:
        value = _VALUES[field.kind].validate_python(value)
    except ValueError:
        raise QueryError(f"'{field.name}' is a {field.kind}; {value!r:.80} is not one.") from None
    if field.kind == "vector" and len(value) != field.width:
        raise QueryError(f"'{field.name}' needs {field.width} numbers, not {len(value)}.")
    return _aware(value).timestamp() if field.kind == "date" else value


def _aware(moment: date) -> datetime:
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
