"""Opening a study: its identity, its first trials, and the trials that a crash left behind."""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Any

import optuna
import psutil
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from recsys.common import paths
from recsys.common.digests import json_digest
from recsys.common.errors import ConfigError
from recsys.common.nested import flatten
from recsys.common.storage import check_format
from recsys.config import GROUPS, Config
from recsys.experiments.datasets import Datasets
from recsys.experiments.measures import sign
from recsys.experiments.sweep.space import Space, Values
from recsys.experiments.sweep.storage import open_storage
from recsys.project.fingerprints import training_fingerprint

logger = logging.getLogger(__name__)
FORMAT = 1
HEARTBEAT_SECONDS, DEAD_AFTER_SECONDS = 30, 300
MAX_RETRIES = 2
"""A trial that keeps dying may be what kills its worker."""


@dataclass(frozen=True)
class Sweep:
    """All that a worker needs to join a study."""

    project: Path
    params: dict[str, Any]
    space: Space
    name: str
    storage: str | None = None
    trials: int | None = None
    deadline: float | None = None
    pruning: bool = True

    @property
    def config(self) -> Config:
        return Config(self.params, self.project)

    @property
    def folder(self) -> Path:
        return self.project / paths.STUDIES

    def open(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        return optuna.create_study(
            study_name=self.name,
            storage=open_storage(self.storage, self.folder / f"{self.name}.journal"),
            directions=["maximize" if sign(m) > 0 else "minimize" for m in self.space.objectives],
            # A quarter of the trials pass each of two checks, at 12% and 48% of their epochs.
            pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=12, reduction_factor=4),
            load_if_exists=True,
        )


def begin(sweep: Sweep, datasets: Datasets) -> optuna.Study:
    """Create the study, or check that it was made from the same data, code, params and space."""
    config = sweep.config.check()
    sweep.space.check(config)
    identity, study = _identity(sweep, datasets), sweep.open()
    if stored := study.user_attrs.get("recsys"):
        check_format(stored["format"], FORMAT, Path(sweep.name))
        changed = [part for part in identity if stored[part] != identity[part]]
        # Other code may also store the same data in another way.
        is_upgraded = changed in (["code"], ["data", "code"])
        if is_upgraded and sweep.trials is not None and sweep.trials <= len(counted(study)):
            logger.warning("The study was made with other code, so its figures may not repeat.")
        elif changed:
            raise ConfigError(
                f"The study '{sweep.name}' was made with different {' and '.join(changed)}, so its "
                "trials cannot be mixed with new ones. Name a new study with --study."
            )
    else:
        starts = []
        for change in [{}, *sweep.space.starts]:
            start = config.override(change)
            values = sweep.space.values_in(start, datasets.get(start).dataset)
            starts += [values] if values not in starts else []
        stored = {"format": FORMAT, "starts": starts, **identity}
        study.set_user_attr("recsys", stored)
    return study


def claim(study: optuna.Study, budget: int | None) -> optuna.Trial | None:
    """The next trial, unless the budget is spent or spoken for."""
    for dead in filter(_is_dead, study.get_trials(states=[TrialState.RUNNING])):
        _retry(study, dead)
    taken = [trial for trial in counted(study) if trial.state != TrialState.WAITING]
    if budget is not None and len(taken) >= budget:
        return None
    trial = study.ask()
    trial.set_user_attr("worker", [socket.gethostname(), *_process(psutil.Process())])
    return trial


def counted(study: optuna.Study) -> list[FrozenTrial]:
    """Every trial but those that were interrupted."""
    return [
        trial
        for trial in study.get_trials(deepcopy=False)
        if trial.state != TrialState.FAIL or "error" in trial.user_attrs
    ]


def fixed_values(study: optuna.Study, trial: optuna.Trial) -> Values | None:
    """The values of a first trial or a retry. None for a trial that is to be sampled."""
    starts = study.user_attrs["recsys"]["starts"]
    if "values" in trial.user_attrs:
        return trial.user_attrs["values"]
    return starts[trial.number] if trial.number < len(starts) else None


@contextmanager
def heartbeat(trial: optuna.Trial) -> Iterator[None]:
    """Lets other machines tell a slow trial from a dead one."""
    done = Event()

    def beat() -> None:
        with suppress(UpdateFinishedTrialError):
            while not done.wait(HEARTBEAT_SECONDS):
                trial.set_user_attr("alive_at", time.time())

    thread = Thread(target=beat, daemon=True)
    trial.set_user_attr("alive_at", time.time())
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _identity(sweep: Sweep, datasets: Datasets) -> dict[str, str]:
    config, searched = sweep.config, sweep.space.dimensions
    params = flatten(
        {name: config.params.get(name) for name in (*sweep.space.sections, "evaluate")}
    )
    if "sources" in sweep.space.sections:
        params = flatten({"sources": config.section("sources")}) | params
        params.pop("sources", None)
    params = {
        key: value
        for key, value in params.items()
        if key not in searched and key.rpartition(".")[0] not in searched
    }
    for group in set(GROUPS) & set(sweep.space.sections):
        names = searched[f"{group}.name"].choices if f"{group}.name" in searched else []
        for name in names or [config.params[group]["name"]]:
            bare = Config({group: {"name": name}}, config.project)
            params[f"configs/{group}/{name}"] = bare.section(group)
    # `--apply` changes the searched keys, so the data is identified with those held fixed.
    reference = {
        key: (dimension.choices or [dimension.low])[0]
        for key, dimension in searched.items()
        if key.startswith(("data.", "split.")) and not dimension.when
    }
    return {
        "data": datasets.get(config.override(reference)).digest,
        "code": training_fingerprint(config.recipe),
        "params": json_digest(params),
        "search space": json_digest(
            sweep.space.model_dump(exclude={"trials"}, exclude_defaults=True)
        ),
    }


def _process(process: psutil.Process) -> list[float]:
    return [process.pid, round(process.create_time() - psutil.boot_time())]


def _is_dead(trial: FrozenTrial) -> bool:
    host, *process = trial.user_attrs.get("worker", [None])
    if host == socket.gethostname():
        with suppress(psutil.Error):
            found = psutil.Process(process[0])
            return found.status() == psutil.STATUS_ZOMBIE or _process(found) != process
        return True
    started = trial.datetime_start.timestamp() if trial.datetime_start else 0
    return time.time() - trial.user_attrs.get("alive_at", started) > DEAD_AFTER_SECONDS


def _retry(study: optuna.Study, trial: FrozenTrial) -> None:
    # If another worker got here first, the trial is finished already.
    with suppress(UpdateFinishedTrialError, ValueError):
        study.tell(trial.number, state=TrialState.FAIL)
        retries = trial.user_attrs.get("retries", 0)
        if "values" in trial.user_attrs and retries < MAX_RETRIES:
            again = {"values": trial.user_attrs["values"], "retries": retries + 1}
            study.enqueue_trial({}, again)
