"""Writes `params.md` from the typed configs. A test fails when that page is out of date."""

import json
from pathlib import Path
from pkgutil import resolve_name

from recsys.blend.config import BlendConfig
from recsys.blend.rules import Boost, Condition, RulesConfig
from recsys.common.settings import Settings
from recsys.config import read_yaml
from recsys.data.reading.declaration import DataConfig, Feature, Table
from recsys.data.splits import Split
from recsys.evaluation.config import EvaluateConfig
from recsys.experiments.ablation import Ablation
from recsys.experiments.sweep.space import Dimension, Space
from recsys.models.config import ModelConfig
from recsys.models.groups import GroupsConfig
from recsys.objectives.contrast import HistoryContrast, ItemContrast
from recsys.objectives.losses import Loss
from recsys.objectives.mining import MiningConfig
from recsys.objectives.negatives import NegativesConfig
from recsys.releases.config import ReleaseConfig
from recsys.releases.gate import GateConfig
from recsys.reporting.tracking import TrackingConfig
from recsys.retrieval.indexes import IndexConfig
from recsys.sources.base import Source
from recsys.training.config import TrainConfig
from recsys.updates.config import UpdateConfig

PAGE = Path(__file__).with_name("params.md")
CONFIGS = PAGE.parents[1] / "configs"
SECTIONS = {
    "data": DataConfig,
    "A table": Table,
    "A feature": Feature,
    "split": Split,
    "model": ModelConfig,
    "model.groups": GroupsConfig,
    "loss": Loss,
    "negatives": NegativesConfig,
    "negatives.mining": MiningConfig,
    "train": TrainConfig,
    "train.item_contrast": ItemContrast,
    "train.history_contrast": HistoryContrast,
    "sources": Source,
    "blend": BlendConfig,
    "rules": RulesConfig,
    "A condition": Condition,
    "A boost": Boost,
    "index": IndexConfig,
    "evaluate": EvaluateConfig,
    "release": ReleaseConfig,
    "gate": GateConfig,
    "update": UpdateConfig,
    "tracking": TrackingConfig,
    "A sweep's file": Space,
    "A param of a sweep": Dimension,
    "An ablation's file": Ablation,
}
OPENING = """# Params

<!-- Written by docs/write_params.py. -->

`params.yaml` has a `seed` and the sections below. Where a section has a `name`, that picks a file
of `configs/`, and the section's other keys replace the file's. `sources` is `auto`, a list, or
keys by source, as in `sources: {ease: {penalty: 300}, basket: false}`. Mappings merge at every
depth; `{}` empties one, and `null` removes a key.
[Methods](methods.md#what-auto-becomes) says what `auto` becomes.
With `dvc exp run`, a key that `params.yaml` does not list yet needs a
plus: `-S +loss.temperature=0.1`.
"""


def default_of(field):
    if isinstance(field.default, Settings):
        return "see below"
    return (
        "required"
        if field.is_required()
        else f"`{json.dumps(field.get_default(call_default_factory=True))}`".replace('"', "")
    )


def rows_of(fields):
    return [(field.alias or key, default_of(field), field.description) for key, field in fields]


def section(title, base):
    """Choices share a row only where the key, its default and its meaning are all the same."""
    lines, rows = [f"## {title}\n"], {row: [] for row in rows_of(base.model_fields.items())}
    for path in sorted(CONFIGS.glob(f"{title}/*.yaml")):
        lines.append(f"- `{path.stem}`: {path.read_text().splitlines()[0].removeprefix('# ')}")
        chosen = resolve_name(target) if (target := read_yaml(path).get("_target_")) else base
        own = (pair for pair in chosen.model_fields.items() if pair[0] not in base.model_fields)
        for row in rows_of(own):
            rows.setdefault(row, []).append(path.stem)
    lines += [""] * (len(lines) > 1) + ["| Key | Default | Meaning |", "|---|---|---|"]
    for (key, default, meaning), names in rows.items():
        only = f" ({', '.join(names)})" if names else ""
        lines.append(f"| `{key}`{only} | {default} | {meaning} |")
    return "\n".join([*lines, ""])


def page():
    return "\n".join([OPENING, *(section(*entry) for entry in SECTIONS.items())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
