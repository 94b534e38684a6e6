"""A file of `configs/sweep`: what is searched, and what for."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import optuna
from pydantic import Field, model_validator

from recsys.common.errors import ConfigError
from recsys.common.nested import flatten
from recsys.common.settings import Count, Settings
from recsys.config import RECIPE, Config, group_file, read_yaml
from recsys.data.dataset import Dataset
from recsys.experiments.measures import Measure
from recsys.training.defaults import resolve

Values = dict[str, Any]
"""Params by dotted key."""
TOWER_SECTIONS = ("data", "split", *RECIPE)
SWEPT_SECTIONS = (*TOWER_SECTIONS, "sources", "blend")


class Dimension(Settings):
    """The values that a sweep tries for one key."""

    choices: list[bool | int | float | str | None] = []
    """The values to choose from. Otherwise give `low` and `high`."""
    low: int | float | None = None
    """The values are whole numbers only if the key takes no others."""
    high: int | float | None = None
    """See low."""
    log: bool = False
    """Whether to search on a log scale."""
    when: Values = {}
    """The key is searched only when these other keys have these values."""

    model_config = Settings.model_config | {"coerce_numbers_to_str": False}

    @model_validator(mode="after")
    def _is_a_set_or_a_range(self) -> Self:
        if self.choices:
            if self.low is not None or self.high is not None:
                raise ValueError("give choices or bounds, not both.")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("give choices, or a low that is below a high.")
        elif self.log and self.low <= 0:
            raise ValueError("a log scale needs a low above 0.")
        return self

    def holds(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        return isinstance(value, int | float) and self.low <= value <= self.high  # type: ignore[operator]

    def suggest(self, trial: optuna.Trial, key: str) -> Any:
        if self.low is None or self.high is None:
            return trial.suggest_categorical(key, self.choices)
        if isinstance(self.low, int) and isinstance(self.high, int):
            return trial.suggest_int(key, self.low, self.high, log=self.log)
        # Rounded before training, so that the short number in params.yaml is the one that ran.
        return float(f"{trial.suggest_float(key, self.low, self.high, log=self.log):.3g}")


SHARE = Dimension(low=0.0, high=1.0)


class Space(Settings):
    """A file of `configs/sweep`."""

    objectives: Annotated[list[Measure], Field(min_length=1)] = ["ndcg@10"]
    """On validation. Several give a Pareto front, and no pruning."""
    params: dict[str, Dimension] = {}
    """By dotted key. A key must come after those that its `when` names."""
    shares: list[str] = []
    """Keys that are searched together as weights that add up to one."""
    starts: list[Values] = []
    """Changes to the current params that are tried after trial 0, before the search."""
    trials: Count = 30
    """The budget when the command gives none."""

    @classmethod
    def load(cls, project: Path, name: str) -> Space:
        return cls.parse(read_yaml(group_file(project, "sweep", name)) or {}, f"sweep {name}")

    @property
    def dimensions(self) -> dict[str, Dimension]:
        return self.params | dict.fromkeys(self.shares, SHARE)

    @property
    def sections(self) -> tuple[str, ...]:
        """Those that decide a trial's figures. Sources count only where they are searched."""
        searched = {key.split(".")[0] for key in self.dimensions}
        return TOWER_SECTIONS if searched <= set(TOWER_SECTIONS) else SWEPT_SECTIONS

    def suited_to(self, config: Config) -> Space:
        """With bounds such as `0` and `1` read as a range of fractions, if the key takes those."""
        params = dict(self.params)
        for key, dimension in params.items():
            if dimension.low is not None:
                with suppress(ConfigError):
                    config.override(dimension.when | {key: dimension.low + 0.5}).check()
                    params[key] = dimension.model_copy(update={"low": float(dimension.low)})
        return self.model_copy(update={"params": params})

    def check(self, config: Config) -> None:
        """Refuse, before any trial, a key that is misspelt or that none of its values suits."""
        if not self.dimensions:
            raise ConfigError("The sweep has no params to search.")
        for key in {key for start in self.starts for key in start} - set(self.dimensions):
            raise ConfigError(
                f"{key} is set in the sweep's starts, so it must be among its params."
            )
        for key, dimension in self.dimensions.items():
            if key.split(".")[0] not in SWEPT_SECTIONS:
                raise ConfigError(
                    f"{key} has no effect on a validation figure. A sweep searches the keys of "
                    f"{', '.join(SWEPT_SECTIONS)}."
                )
            errors, ends = [], dimension.choices or [dimension.low, dimension.high]
            for value in ends:
                try:
                    config.override(dimension.when | {key: value}).check()
                except ConfigError as error:
                    errors.append(error)
            if len(errors) == len(ends) or (errors and key.endswith(".name")):
                raise ConfigError(f"In the sweep: {errors[0]}")

    def sample(self, trial: optuna.Trial, config: Config) -> Values:
        values: Values = {}
        current = flatten(config.composed())
        for key, dimension in self.dimensions.items():
            if dimension.when.items() <= (current | values).items():
                values[key] = dimension.suggest(trial, key)
        if self.shares:
            weights = np.array([values[key] for key in self.shares]) + 1e-9
            edges = np.round(np.cumsum([0, *weights]) / weights.sum(), 3)
            values |= zip(self.shares, np.diff(edges).round(3).tolist(), strict=True)
        return values

    def values_in(self, config: Config, dataset: Dataset) -> Values:
        """What `config` has for the searched keys, with `auto` resolved."""
        typed = resolve(config.recipe, dataset).dump()
        typed |= {"data": config.data.dump(), "split": config.split.dump()}
        typed |= config.plan.dump()
        is_on = {
            key: key.removeprefix("sources.") in typed["sources"]
            for key in self.dimensions
            if key.startswith("sources.")
        }
        current = flatten(config.composed()) | is_on | flatten(typed)
        return {
            key: current[key]
            for key, dimension in self.dimensions.items()
            if key in current and dimension.when.items() <= current.items()
        }
