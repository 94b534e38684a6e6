"""The base of every typed config: strict keys, `auto` values and `_target_` components."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from recsys.common.errors import ConfigError, suggest

T = TypeVar("T")
if TYPE_CHECKING:
    # `Settings.fill` replaces "auto" before any arithmetic sees it.
    Auto = Annotated[T, "auto"]
else:
    Auto = T | Literal["auto"]

AUTO: Any = "auto"
Count = Annotated[int, Field(gt=0, strict=True)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """One section of `params.yaml`. The string under a field is its entry in the reference."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise UnknownKey(str(key), suggest(key, cls.model_fields))
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], section: str) -> Self:
        """Validate `values` as this class, or as the subclass that their `_target_` names."""
        values = dict(values)
        chosen = cls
        if target := values.pop("_target_", None):
            try:
                chosen = resolve_name(target)
            except (ImportError, AttributeError, ValueError) as error:
                raise ConfigError(f"{section}._target_: cannot load {target}: {error}") from None
            if not (isinstance(chosen, type) and issubclass(chosen, cls)):
                raise ConfigError(f"{section}._target_: {target} must subclass {cls.__name__}.")
        try:
            return chosen.model_validate(values)
        except ValidationError as error:
            raise ConfigError(_explain(error, section)) from None

    def dump(self) -> dict[str, Any]:
        """The plain values from which `parse` rebuilds this object."""
        target = f"{type(self).__module__}.{type(self).__qualname__}"
        return {"_target_": target, **self.model_dump(mode="json")}

    def fill(self, **defaults: Any) -> Self:
        """A copy in which each of the named fields that is `auto` has the given value."""
        chosen = {key: value for key, value in defaults.items() if getattr(self, key, 0) == AUTO}
        return self.model_copy(update=chosen)


class UnknownKey(ValueError):
    """A key that the section does not have."""

    def __init__(self, key: str, hint: str) -> None:
        super().__init__(f"unknown key. {hint}")
        self.key = key


def _explain(error: ValidationError, section: str) -> str:
    first = error.errors()[0]
    # Pydantic adds the names of a union's members to the location.
    keys = [str(key) for key in first["loc"] if "[" not in str(key) and "-" not in str(key)]
    keys = [key for key in keys if key not in ("bool", "int", "float")]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKey):
        keys.append(cause.key)
    message = str(cause) if cause else f"{first['msg'].lower()}, not {first['input']!r}."
    if first["type"] == "missing":
        message = "this key is required."
    return f"{'.'.join([section, *keys])}: {message}"
