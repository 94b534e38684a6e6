"""One thin function for each DVC stage: read files, call the library, write files."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recsys.config import Config
    from recsys.experiments.tracking import Tracker

STAGES = (
    "check",
    "prepare",
    "ranker",
    "mine",
    "train",
    "export",
    "index",
    "evaluate",
    "report",
    "publish",
)


def tracked(config: "Config", stage: str) -> AbstractContextManager["Tracker"]:
    """The stage's W&B run. Stages that ran with the same params, data and code share a group."""
    from recsys import layout
    from recsys.data.dataset import stored_digest
    from recsys.digests import json_digest
    from recsys.experiments.fingerprints import code_digest
    from recsys.experiments.tracking import track

    data = stored_digest(config.project / layout.DATA)
    group = json_digest([config.composed(), data, code_digest()])[:8]
    return track(config, stage, f"pipeline-{group}", data)
