"""Making a git and DVC project in a folder, without overwriting anything."""

import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from recsys.common.errors import ConfigError, RecsysError
from recsys.common.nested import assign
from recsys.common.paths import TEMPLATE
from recsys.project.params_file import editor, write_values
from recsys.project.proposal import Proposal, propose
from recsys.project.upgrade import pin_commands

logger = logging.getLogger(__name__)
TABLES = ("interactions", "items", "users", "validation", "test", "funnel")
IGNORED = ("/artifacts/", "/releases/", "/studies/", "/wandb/", "/dvc_plots/", "__pycache__/")
DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"


def create_project(folder: Path, values: dict[str, Any]) -> list[str]:
    """`values` are params by dotted key. Returns lines that tell what was chosen."""
    refuse_taken(folder)
    with TemporaryDirectory() as scratch:
        # Everything is checked in a draft, so that a mistake leaves nothing behind.
        name = re.sub(r"[^\w.-]+", "-", folder.resolve().name) or "recsys"
        lines = write_draft(Path(scratch), values, name)
        shutil.copytree(Path(scratch, "configs"), folder / "configs")
        for file in ("params.yaml", "dvc.yaml"):
            shutil.copyfile(Path(scratch, file), folder / file)
    _start_repository(folder)
    return lines


def refuse_taken(folder: Path, *others: str) -> None:
    """Raise unless a project, with these other files, can be made without overwriting any."""
    names = ("params.yaml", "dvc.yaml", "configs", ".dvc", *others)
    if taken := [name for name in names if (folder / name).exists()]:
        raise ConfigError(f"{folder} already has {', '.join(taken)}. Nothing was changed.")
    if not shutil.which("git"):
        raise RecsysError("A project needs git, which is not on the PATH.")


def write_draft(draft: Path, values: dict[str, Any], name: str) -> list[str]:
    """Write a project's params, configs and pipeline, and return what was chosen."""
    params, lines = YAML().load(TEMPLATE / "params.yaml"), []
    given: dict[str, Any] = {}
    assign(given, values)
    stated = given.get("data", {})
    if "interactions" in stated:
        proposal = propose({"name": "files"} | stated)
        chosen = _choices(proposal)
        params["data"] = _commented(proposal)
        params.ca.items.pop("data", None)
        params.yaml_set_comment_before_after_key("split", before="\n")
        for section, (name, reason) in chosen.items():
            if f"{section}.name" in values:
                continue
            params[section]["name"] = name
            params[section].yaml_add_eol_comment(
                f"{reason}\n\n" * (section == "split") or reason, "name", 0
            )
        values = {key: value for key, value in values.items() if not key.startswith("data.")}
        lines = proposal.hints
    elif "name" not in stated and set(stated) & set(TABLES):
        raise ConfigError("--items and --users need --interactions.")
    params["tracking"]["project"] = name
    shutil.copytree(TEMPLATE / "configs", draft / "configs")
    editor().dump(params, draft / "params.yaml")
    write_values(draft, values)
    _write_pipeline(draft / "dvc.yaml")
    written = (draft / "params.yaml").read_text(encoding="utf-8")
    return [written[written.index("\ndata:") + 1 : written.index("\nloss:")], *lines]


def _choices(proposal: Proposal) -> dict[str, tuple[str, str]]:
    data = proposal.data
    ordered = data.get("time_column") or data.get("file_order_is_time")
    split = (
        ("time", "the latest events are held out")
        if ordered
        else ("random", "the log has no order")
    )
    history = (
        "attention, as the histories have an order" if ordered else "pooling, as they have no order"
    )
    return {
        "split": ("given", "data.test is held out") if data.get("test") else split,
        "model": ("auto", f"here, {history}; or attention, pooling, dssm"),
    }


def _commented(proposal: Proposal) -> CommentedMap:
    section = CommentedMap(proposal.data)
    for key in set(TABLES) & set(section):
        holder, name = (section[key], "path") if isinstance(section[key], dict) else (section, key)
        if holder[name]:
            # DVC's queued experiments run in another folder, where a relative path would break.
            holder[name] = os.path.abspath(os.path.expanduser(holder[name]))
    for key, reason in proposal.reasons.items():
        if reason:
            section.yaml_add_eol_comment(reason, key, 0)
    return section


def _write_pipeline(path: Path) -> None:
    pipeline = YAML().load(TEMPLATE / "dvc.yaml")
    check = pipeline["stages"]["check"]
    del check["deps"]
    check.insert(2, "always_changed", True, "DVC cannot see the installed package or outside files")
    pin_commands(pipeline)
    editor().dump(pipeline, path)


def _start_repository(folder: Path) -> None:
    def run(*command: str) -> subprocess.CompletedProcess[str]:
        environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    is_new = run("git", "rev-parse", "--git-dir").returncode != 0
    is_new = is_new or run("git", "check-ignore", "-q", "params.yaml").returncode == 0
    if is_new:
        run("git", "init")
    nested = [] if (folder / ".git").exists() else ["--subdir"]
    if (result := run(sys.executable, "-m", "dvc", "init", *nested)).returncode:
        raise RecsysError(f"`dvc init` failed in {folder}: {result.stderr.strip()}")
    (folder / ".dvc" / "config").write_text(DVC_CONFIG)
    with (folder / ".gitignore").open("a") as file:
        file.write("\n".join(["", *IGNORED, ""]))
    if is_new:
        # `dvc exp run` and `dvc metrics diff` need a commit to start from.
        run("git", "add", "params.yaml", "dvc.yaml", "configs", ".dvc", ".dvcignore", ".gitignore")
        if run("git", "commit", "-m", "Start a recsys project").returncode:
            logger.warning("git could not commit. Commit the new files before `dvc exp run`.")
