"""Composing `params.yaml` over the Hydra groups in `configs/`. No other module knows Hydra."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from copy import deepcopy
from functools import cache, cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

from omegaconf import OmegaConf
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from yaml import YAMLError as GroupError

from recsys.common.errors import ConfigError, suggest
from recsys.common.nested import assign, merged
from recsys.common.paths import TEMPLATE

if TYPE_CHECKING:
    from recsys.data.reading.declaration import DataConfig
    from recsys.data.splits import Split
    from recsys.evaluation.config import EvaluateConfig
    from recsys.releases.gate import GateConfig
    from recsys.reporting.tracking import Tracker, TrackingConfig
    from recsys.retrieval.indexes import IndexConfig
    from recsys.training.config import Plan, Recipe
    from recsys.updates.config import UpdateConfig

GROUPS = ("data", "split", "model", "loss", "negatives", "blend", "index")
SECTIONS = (
    "seed",
    *GROUPS,
    "train",
    "sources",
    "rules",
    "evaluate",
    "release",
    "gate",
    "update",
    "tracking",
)
RESERVED_NAMES = ("model", "best_baseline", "k", "without_rules", "new_items")
"""What the reports and the reasons list beside the sources."""
RECIPE = ("seed", "model", "loss", "negatives", "train")
PLAN = ("sources", "blend", "release", "rules")


def read_yaml(path: Path) -> Any:
    """As DVC reads it: YAML 1.2, in which `1e-3` is a number and a repeated key is an error."""
    try:
        return YAML(typ="safe").load(path)
    except FileNotFoundError:
        raise ConfigError(f"{path} is missing. Run this in a project: see `recsys init`.") from None
    except YAMLError as error:
        raise ConfigError(f"{path} is not valid YAML: {error}") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Return `KEY=VALUE` arguments as a mapping. Values are read as YAML.

    >>> parse_assignments(["loss.margin=0.2", "data.filters=[price > 0]"])
    {'loss.margin': 0.2, 'data.filters': ['price > 0']}
    """
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"Write KEY=VALUE, such as loss.name=softmax, not {assignment!r}.")
        try:
            values[key.strip().lstrip("+")] = YAML(typ="safe").load(text)
        except YAMLError:
            raise ConfigError(f"The value in {assignment!r} is not valid YAML.") from None
    return values


class Config:
    """A project's params. Each section is composed and validated when it is first used.

    The imports are as lazy, so that a stage loads only the libraries that it needs.
    """

    def __init__(self, params: Mapping[str, Any], project: Path) -> None:
        if not isinstance(params, Mapping):
            raise ConfigError("params.yaml must hold sections, such as `data:` and `train:`.")
        for name in params:
            if name not in SECTIONS:
                raise ConfigError(f"{name}: unknown section. {suggest(name, SECTIONS)}")
        self.params, self.project = deepcopy({"blend": {"name": "auto"}, **params}), project
        self._sections: dict[str, Any] = {}

    @classmethod
    def load(cls, project: Path | str = ".") -> Self:
        return cls(read_yaml(Path(project, "params.yaml")), Path(project))

    def override(self, values: Mapping[str, Any]) -> Config:
        """A copy with dotted keys set. Keys that a newly chosen group lacks are left behind."""
        params = deepcopy(self.params)
        for group in ("split", "model", "loss", "blend", "index"):
            name = values.get(f"{group}.name", params.get(group, {}).get("name"))
            if name != params.get(group, {}).get("name"):
                target = _compose(self.project, group, name).get("_target_")
                kept = resolve_name(target).model_fields if target else {}
                params[group] = {k: v for k, v in params.get(group, {}).items() if k in kept}
        if isinstance(params.get("sources"), list) and any(
            k.startswith("sources.") for k in values
        ):
            # A key can be set only in the form that is a mapping.
            off = set(_choices(self.project, "sources")) - set(params["sources"])
            params["sources"] = dict.fromkeys(sorted(off), False)
        assign(params, values)
        return Config(params, self.project)

    def section(self, name: str) -> Any:
        """The chosen group's values, under those of `params.yaml`."""
        if name not in self._sections:
            self._sections[name] = self._merge(name)
        return self._sections[name]

    def composed(self) -> dict[str, Any]:
        """Every section as plain values, for the record."""
        sections = {name: self._merge(name) for name in SECTIONS}
        names = {group: {"name": self.params[group]["name"]} for group in GROUPS}
        # A date is written as text, as JSON has none.
        sections = json.loads(json.dumps(sections, default=str))
        return sections | {group: name | sections[group] for group, name in names.items()}

    def _merge(self, name: str) -> Any:
        values = self.params.get(name)
        if name == "seed":
            if type(values) is not int or not 0 <= values < 2**32:
                raise ConfigError(f"seed: write a whole number from 0 to 2^32, not {values!r}.")
            return values
        if name == "sources":
            return _sources(self.project, values)
        if not isinstance(values or {}, Mapping):
            raise ConfigError(f"{name}: write keys and values under it, not {values!r}.")
        values = dict(values or {})
        if name not in GROUPS:
            return values
        if "name" not in values:
            raise ConfigError(f"{name}.name: this key is required. It picks from configs/{name}.")
        return merged(_compose(self.project, name, values.pop("name")), values)

    @cached_property
    def data(self) -> DataConfig:
        from recsys.data.reading.declaration import DataConfig

        if self.section("data").get("transfer"):
            from recsys.releases.transfer import DataWithTransfer

            return DataWithTransfer.parse(self.section("data"), "data")
        return DataConfig.parse(self.section("data"), "data")

    @cached_property
    def split(self) -> Split:
        from recsys.data.splits import Split

        return Split.parse(self.section("split"), "split")

    @cached_property
    def recipe(self) -> Recipe:
        from recsys.training.config import Recipe

        return Recipe.parse({name: self.section(name) for name in RECIPE})

    @cached_property
    def plan(self) -> Plan:
        from recsys.blend.config import BlendConfig
        from recsys.blend.rules import RulesConfig
        from recsys.releases.config import ReleaseConfig
        from recsys.sources.base import Source
        from recsys.training.config import Plan

        sources = {n: Source.parse(v, f"sources.{n}") for n, v in self.section("sources").items()}
        listed = isinstance(self.params.get("sources"), list)
        return Plan(
            sources,
            frozenset(() if listed else sources),
            BlendConfig.parse(self.section("blend"), "blend"),
            ReleaseConfig.parse(self.section("release"), "release"),
            RulesConfig.parse(self.section("rules"), "rules"),
        )

    @cached_property
    def index(self) -> IndexConfig:
        from recsys.retrieval.indexes import IndexConfig

        return IndexConfig.parse(self.section("index"), "index")

    @cached_property
    def evaluate(self) -> EvaluateConfig:
        from recsys.evaluation.config import EvaluateConfig

        return EvaluateConfig.parse(self.section("evaluate"), "evaluate")

    @cached_property
    def gate(self) -> GateConfig:
        from recsys.releases.gate import GateConfig

        return GateConfig.parse(self.section("gate"), "gate")

    @cached_property
    def update(self) -> UpdateConfig:
        from recsys.updates.config import UpdateConfig

        return UpdateConfig.parse(self.section("update"), "update")

    @cached_property
    def tracking(self) -> TrackingConfig:
        from recsys.reporting.tracking import TrackingConfig

        return TrackingConfig.parse(self.section("tracking"), "tracking")

    def track(
        self, job: str, group: str, data: str, name: str = "", uploads: int = 0
    ) -> AbstractContextManager[Tracker]:
        """Start a W&B run that holds these params. `data` is the dataset's digest."""
        from recsys.reporting.tracking import track

        return track(self.tracking, self.project, self.composed(), job, group, data, name, uploads)

    def check(self) -> Self:
        """Validate every section."""
        for name in ["recipe", "plan", *(name for name in SECTIONS if name not in RECIPE + PLAN)]:
            getattr(self, name)
        self.plan.check(self.data.empty_facets())
        return self


def group_file(project: Path, group: str, name: object) -> Path:
    """Return the path of a group's file in `configs/`, or raise with the choices."""
    choices = _choices(project, group)
    if not isinstance(name, str) or name not in choices:
        key = f"{group}.name" if group in GROUPS else group
        raise ConfigError(f"{key}: configs/{group} has no {name!r}. {suggest(name, choices)}")
    return choices[name]


def _choices(project: Path, group: str) -> dict[str, Path]:
    """A project that lacks the group's folder gets the installed one."""
    root = project if (project / "configs" / group).is_dir() else TEMPLATE
    return {path.stem: path for path in sorted((root / "configs" / group).glob("*.yaml"))}


def _sources(project: Path, values: Any) -> dict[str, Any]:
    """Each source that is on, with its file's keys under those of `params.yaml`."""
    if isinstance(values, list):
        chosen = {str(name): True for name in values}
    elif isinstance(values, Mapping) or values in (None, "auto"):
        changes = values if isinstance(values, Mapping) else {}
        chosen = dict.fromkeys(_choices(project, "sources"), True) | dict(changes)
    else:
        raise ConfigError(f"sources: write auto, a list, or keys by source, not {values!r}.")
    if chosen.pop("tower", True) is not True:
        raise ConfigError("sources.tower: the tower is always on. Its keys are under `model`.")
    sources = {}
    for name, keys in chosen.items():
        file = _compose(project, "sources", name)
        if not isinstance(keys, bool | Mapping | None):
            raise ConfigError(f"sources.{name}: write true, false or keys, not {keys!r}.")
        if not re.fullmatch(r"[\w-]+", name) or name in RESERVED_NAMES:
            raise ConfigError(f"configs/sources/{name}.yaml: a source cannot have this name.")
        if keys is not False:
            sources[name] = merged(file, keys if isinstance(keys, Mapping) else {})
    return sources


def _compose(project: Path, group: str, name: str) -> dict[str, Any]:
    path = group_file(project, group, name)
    folder = path.parents[1].resolve()
    return deepcopy(_composed(folder, group, name, path.read_bytes()))


@cache
def _composed(folder: Path, group: str, name: str, content: bytes) -> Any:
    """`content` is part of the cache's key."""
    errors: tuple[type[Exception], ...] = (GroupError,)
    try:
        # Hydra takes a fifth of a second, and changes nothing in a file with no defaults.
        if b"defaults" not in content and b"@package" not in content:
            return OmegaConf.to_container(OmegaConf.load(folder / group / f"{name}.yaml"))
        from hydra import compose, initialize_config_dir
        from hydra.errors import HydraException

        errors += (HydraException,)
        with initialize_config_dir(str(folder), version_base=None):
            return OmegaConf.to_container(compose(f"{group}/{name}.yaml")[group])
    except errors as error:
        raise ConfigError(f"configs/{group}/{name}.yaml: {error}") from None
