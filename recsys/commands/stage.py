"""`recsys stage`."""

from importlib import import_module

from recsys.config import Config


def stage(name: str) -> None:
    import_module(f"recsys.stages.{name}").run(Config.load())
