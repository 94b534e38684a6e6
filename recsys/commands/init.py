"""`recsys init`."""

import shlex
from pathlib import Path

from recsys.config import parse_assignments
from recsys.scaffold.project import create_project


def init(folder: Path, assignments: list[str], **flags: str | None) -> None:
    values = {f"data.{key}": value for key, value in flags.items() if value is not None}
    lines = create_project(folder, values | parse_assignments(assignments))
    print(f"Wrote {folder / 'params.yaml'}, with:\n", *lines, sep="\n")
    print(f"\nNext: cd {shlex.quote(str(folder))} && dvc repro")
