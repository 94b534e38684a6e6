"""`recsys stage`."""

from importlib import import_module

from recsys.commands import warm
from recsys.common.errors import exit_code_of
from recsys.stages import STAGES

WARM = STAGES[STAGES.index("ranker") :]
"""`prepare` loads no torch, and runs while the warm process is still importing."""


def stage(name: str) -> int:
    if name in WARM and (code := warm.hand_over(name)) is not None:
        return code
    changed = _run(name)
    if name == "check" and changed is not None:
        preload = ["recsys.stages.train"] * bool({"prepare", "train"} & changed)
        warm.start(lambda later: exit_code_of(lambda: _run(later)), preload)
    return 0


def _run(name: str) -> set[str] | None:
    from recsys.config import Config

    return import_module(f"recsys.stages.{name}").run(Config.load())
