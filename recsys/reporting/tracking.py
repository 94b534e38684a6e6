"""Logging to Weights & Biases: online with credentials, otherwise offline, and never in the way."""

import logging
import os
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from recsys.common.nested import flatten
from recsys.common.settings import Positive, Settings

logger = logging.getLogger(__name__)
PROBE_SECONDS = 3
SLOWEST_UPLOAD = 250_000
"""Bytes a second. A run that uploads a release may take that much longer to end."""
OUTAGE_SECONDS = 300
"""After W&B fails, runs stay offline this long, so that each stage does not wait in turn."""


class TrackingConfig(Settings):
    """The `tracking` section."""

    mode: Literal["auto", "offline", "disabled"] = "auto"
    """`auto` is online when there are credentials and W&B answers. `WANDB_MODE` overrides it."""
    project: str = Field(default="recsys", pattern=r"^[^/\\#?%:]{1,128}$")
    """The W&B project."""
    entity: str | None = None
    """The W&B team. By default that of the login."""
    share_users: bool = False
    """Whether user ids and histories go to W&B, in examples and in the release artifact."""
    timeout_seconds: Positive = 20.0
    """The longest wait for W&B at the start or the end of a run. `wandb sync` sends the rest."""


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("Something could not be logged to W&B (%s).", type(error).__name__)


def safe_key(key: str) -> str:
    """Return a metric's name in W&B, which may not sort or filter by one that holds an `@`."""
    return key.replace("@", "_at_")


class Tracker:
    """One W&B run. With tracking disabled, it does nothing."""

    def __init__(self, run: Any = None) -> None:
        self._run = run

    @_never_failing()
    def log(self, values: Mapping[str, Any]) -> None:
        if self._run:
            self._run.log({safe_key(key): v for key, v in flatten(values, "/").items()})

    @_never_failing()
    def configure(self, values: Mapping[str, Any]) -> None:
        if self._run:
            self._run.config.update(dict(values), allow_val_change=True)

    @_never_failing()
    def table(self, key: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if self._run and rows:
            import wandb

            columns: list[Any] = list(dict.fromkeys(name for row in rows for name in row))
            cells = [[row.get(name) for name in columns] for row in rows]
            self._run.log({key: wandb.Table(columns, cells)})

    @_never_failing()
    def artifact(self, name: str, files: Sequence[Path], metadata: Mapping[str, Any]) -> None:
        """The files are not copied, so they must never change."""
        if self._run:
            import wandb

            artifact = wandb.Artifact(name, type="model", metadata=dict(metadata))
            for file in files:
                artifact.add_file(str(file), policy="immutable", skip_cache=True)
            self._run.log_artifact(artifact)


@contextmanager
def track(
    settings: TrackingConfig,
    project: Path,
    params: dict[str, Any],
    job: str,
    group: str,
    data: str,
    name: str,
    uploads: int,
) -> Iterator[Tracker]:
    """A run that holds the full config and its lineage. It will upload `uploads` bytes."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    mode = os.environ.get("WANDB_MODE") or settings.mode
    if mode == "auto":
        mode = _chosen_mode()
    if mode == "disabled":
        yield Tracker()
        return
    outage = project / "wandb" / "unreachable"
    lineage = {"commit": git_commit(project), "data": data}
    options = {
        "project": settings.project,
        "entity": settings.entity,
        "dir": project,
        "job_type": job,
        "group": group,
        "name": name or job,
        "config": params | {"lineage": lineage},
    }
    run = None
    if mode not in ("offline", "dryrun") and _can_go_online(outage):
        run = _start("online", settings, options, uploads)
        if run is None:
            _note_outage(outage)
    run = run or _start("offline", settings, options, uploads)
    exit_code = 1
    try:
        yield Tracker(run)
        exit_code = 0
    finally:
        try:
            if run:
                run.finish(exit_code)
        except Exception:
            _note_outage(outage)


def git_commit(project: Path) -> str | None:
    """Return the project's commit, or None outside a repository."""
    with suppress(OSError):
        found = subprocess.run(["git", "rev-parse", "HEAD"], cwd=project, capture_output=True)
        return None if found.returncode else found.stdout.decode().strip()
    return None


def has_credentials() -> bool:
    """Tell whether this machine is logged in to W&B."""
    import wandb
    from requests.utils import get_netrc_auth

    settings = wandb.setup().settings
    return bool(
        settings.api_key or settings.identity_token_file or get_netrc_auth(settings.base_url)
    )


def answers() -> bool:
    """Whether the W&B server replies promptly. The client itself would retry for minutes."""
    import wandb

    try:
        urllib.request.urlopen(wandb.setup().settings.base_url, timeout=PROBE_SECONDS).close()
    except urllib.error.HTTPError as reply:
        return reply.code not in (500, 502, 503, 504)
    except OSError:
        return False
    return True


def _chosen_mode() -> str:
    """What `wandb offline` or `wandb disabled` has set."""
    import wandb

    return str(wandb.setup().settings.mode)


def _can_go_online(outage: Path) -> bool:
    if not has_credentials():
        return False
    if outage.exists() and time.time() - outage.stat().st_mtime < OUTAGE_SECONDS:
        return False
    if not answers():
        _note_outage(outage)
        return False
    return True


def _note_outage(outage: Path) -> None:
    logger.warning("W&B failed to answer. Runs are kept in wandb/; `wandb sync` sends them later.")
    outage.parent.mkdir(exist_ok=True)
    outage.touch()


def _start(mode: Any, settings: TrackingConfig, options: dict[str, Any], uploads: int) -> Any:
    import wandb

    client = wandb.Settings(
        mode=mode,
        silent=True,
        init_timeout=settings.timeout_seconds,
        finish_timeout=settings.timeout_seconds + uploads / SLOWEST_UPLOAD,
        finish_timeout_raises=True,
        # The console, the command line and a git remote can hold user ids and passwords.
        console="off",
        x_disable_meta=True,
        disable_git=True,
        disable_code=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
    )
    try:
        return wandb.init(settings=client, reinit="create_new", **options)
    except Exception as error:
        logger.warning("Cannot start an %s W&B run (%s).", mode, type(error).__name__)
        return None
