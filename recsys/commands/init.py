"""`recsys init` and `recsys upgrade`."""

import shlex
from pathlib import Path

from recsys.config import parse_assignments


def init(folder: Path, assignments: list[str], **flags: str | None) -> None:
    from recsys.project.create import create_project

    values = {f"data.{key}": value for key, value in flags.items() if value is not None}
    lines = create_project(folder, values | parse_assignments(assignments))
    print(f"Wrote {folder / 'params.yaml'}, with:\n", *lines, sep="\n")
    print(f"\nNext: cd {shlex.quote(str(folder))} && dvc repro")


def upgrade() -> None:
    from recsys.project.upgrade import upgrade

    print(*upgrade(Path()) or ["The project is up to date."], sep="\n")
