"""What a shop may ask of a list. A request has these fields, and `rules` gives their defaults."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from recsys.common.labels import Label, Labels
from recsys.common.settings import Count, Settings

MAX_BOOSTS = 8
Values = Annotated[
    Labels, BeforeValidator(lambda v: v if isinstance(v, list | tuple | set) else [v])
]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Condition(_Strict):
    """What one attribute of an item must meet. A value or a list alone is short for `in`."""

    any_of: Values | None = Field(default=None, alias="in")
    """The item has one of these values."""
    none_of: Values = Field(default_factory=list, alias="not")
    """It has none of these."""
    min: Label | None = None
    """The least number, or the earliest date. A date may also be an age, such as `7d ago`."""
    max: Label | None = None
    """The greatest, or the latest. A date with no time stands for its whole day."""
    above: Label | None = None
    """As `min`, without the bound itself."""
    below: Label | None = None
    """As `max`, without the bound itself."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        return (
            value
            if isinstance(value, Mapping | Condition)
            else {"in": [value] if value is None else value}
        )


class Boost(_Strict):
    """Moves some items up the list, or down."""

    where: dict[str, Condition] = Field(default_factory=dict)
    """Which items, by their attributes."""
    items: Labels | None = None
    """Which items, by their ids."""
    by: float = Field(ge=1e-12, le=1e12)
    """Multiplies their odds of being chosen: 2 doubles them, and 0.5 halves them."""


class Rules(_Strict):
    """The rules of one list. An attribute is a column of `data.item_features` or `item_filters`."""

    where: dict[str, Condition] = Field(default_factory=dict)
    """A condition for each attribute named, such as `{stock: {min: 1}, brand: {not: acme}}`."""
    deny: Labels = Field(default_factory=list)
    """Items that may not be returned."""
    max_per: dict[str, Count | None] = Field(default_factory=dict)
    """How many items of a list may share a value of each attribute, such as `{brand: 2}`."""
    boost: list[Boost] = Field(default_factory=list, max_length=MAX_BOOSTS)
    """Each is `{where: ..., by: ...}` or `{items: ..., by: ...}`."""
    new_items: float | None = Field(default=None, ge=0, le=1)
    """The share of the places that go to items with no event yet."""

    @property
    def are_empty(self) -> bool:
        return not (self.where or self.deny or self.max_per or self.boost or self.new_items)

    def over(self, defaults: Rules) -> Rules:
        """Return these rules with the defaults that they do not replace. Lists add up."""
        return Rules.model_construct(
            where=defaults.where | self.where,
            deny=defaults.deny + self.deny,
            max_per=defaults.max_per | self.max_per,
            boost=defaults.boost + self.boost,
            new_items=defaults.new_items if self.new_items is None else self.new_items,
        )

    def plain(self) -> dict[str, Any]:
        """Return the values from which `model_validate` rebuilds the rules."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=RULE_KEYS)


RULE_KEYS = set(Rules.model_fields)


class RulesConfig(Settings, Rules):
    """The `rules` section."""
