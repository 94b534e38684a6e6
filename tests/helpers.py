import csv
import io
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import psutil

from recsys.cli import main
from recsys.config import Config
from recsys.data.dataset import Part
from recsys.data.histories import SECOND
from recsys.data.prepare import prepare
from recsys.data.serving_data import ServingData
from recsys.project.create import write_draft
from recsys.project.params_file import editor, write_values
from recsys.releases.files import load_release
from recsys.releases.release import Release
from recsys.stages import STAGES

ROOT = Path(__file__).parents[1]
QUICK = {
    "model.dimension": 16,
    "model.hidden": 16,
    "negatives.count": 128,
    "train.epochs": 2,
    "train.batch_size": 512,
    "train.learning_rate": 0.01,
    "train.threads": 1,
    "train.precision": "float32",
    "release.refit_epochs": 1,
    "blend.cutoffs": 1,
}
DEFAULT_PARAMS = {
    "seed": 0,
    "data": {"name": "demo"},
    "loss": {"name": "softmax"},
    "negatives": {"name": "mixed"},
} | {group: {"name": "auto"} for group in ("split", "model", "index")}


def config_of(values=None):
    return Config(DEFAULT_PARAMS, ROOT).override(QUICK | (values or {}))


def prepared(config, folder):
    return prepare(config.data, config.split, folder)


def from_files(folder, interactions="log.csv", split="auto", **data):
    data = {"name": "files", "interactions": interactions, **data}
    return prepared(config_of({"data": data, "split.name": split}), folder)


def write_rows(path, rows, **dialect):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return Path(path)


def random_log(seed=0, users=40, items=30, events=600, moments=200):
    """Rows with repeats and tied times, after a header."""
    rng = np.random.default_rng(seed)
    columns = (rng.zipf(1.3, events) % users, rng.integers(items, size=events))
    times = 1_700_000_000 + 3600 * np.sort(rng.integers(moments, size=events))
    rows = [
        [f"u{user}", f"i{item}", int(at)] for user, item, at in zip(*columns, times, strict=True)
    ]
    return [["user_id", "item_id", "timestamp"], *rows]


def random_dataset(folder, seed=0, split="time", moments=200, **data):
    write_rows(folder / "log.csv", random_log(seed, moments=moments))
    return from_files(folder, split=split, **{"time_column": "timestamp"} | data).dataset


def events_of(dataset):
    events = dataset.events
    triples = zip(events.owners, events.items, events.times.tolist(), strict=True)
    return [(dataset.users.ids[user], dataset.items.ids[item], at) for user, item, at in triples]


def trained_release(dataset, values=None, part=Part.END):
    """A trained release with its optimiser's state, and its recipe."""
    from recsys.training.fit import fit

    trained = fit(dataset, config_of(values).recipe)
    release = Release.build(trained.model.cpu(), ServingData.as_of(dataset, part))
    state = {name: tensor.cpu().numpy() for name, tensor in trained.optimizer.items()}
    return replace(release, optimizer=state), trained.recipe


def checkout(folder, values):
    """The repository's own pipeline files, in a new git repository."""
    shutil.copytree(ROOT / "configs", folder / "configs")
    for name in (
        "params.yaml",
        "dvc.yaml",
        ".dvcignore",
        ".gitignore",
        ".dvc/config",
        ".dvc/.gitignore",
        "data/.gitignore",
        "recsys/__init__.py",
    ):
        target = folder / name
        target.parent.mkdir(exist_ok=True)
        shutil.copyfile(ROOT / name, target)
    # Only DVC reads this folder. It must not shadow the package.
    (folder / "recsys/__init__.py").rename(folder / "recsys/placeholder.txt")
    write_values(folder, values)
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        run(folder, "git", *command)
    return folder


def run(folder, *command, fails=False, **environment):
    """Everything that the command printed."""
    done = subprocess.run(
        [*map(str, command)],
        cwd=folder,
        env={key: value for key, value in (os.environ | environment).items() if value},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=200,
    )
    assert bool(done.returncode) == fails, done.stdout
    return done.stdout


@contextmanager
def started(folder, *command):
    """A process that gets `kill -9` at the end of the block."""
    process = subprocess.Popen([*map(str, command)], cwd=folder)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def cli(*arguments, fails=False):
    """Run `recsys` in this process, and return its standard output."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with redirect_stdout(output):
        assert bool(main([*map(str, arguments)])) == fails
    return output.buffer.getvalue().decode()


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def load(path):
    return json.loads(Path(path).read_text())


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def new_day(path, day=1, users=60, extra=(), seed=0):
    """Clicks for the demo, after its last day. Returns the rows."""
    rng = np.random.default_rng([seed, day])
    rows = [
        [f"u{user:04}", f"i{item:04}", f"2025-03-{day + 5:02}T10:{minute:02}:00", "home", 1]
        for user in rng.choice(2000, users, replace=False)
        for minute, item in enumerate(rng.choice(300, 3, replace=False))
    ]
    rows += [[user, item, f"2025-03-{day + 5:02}T11:00:00", "home", 1] for user, item in extra]
    write_rows(path, [["user_id", "item_id", "timestamp", "scenario", "clicked"], *rows])
    return rows


def assembled(dataset, values=None):
    """The releases that the pipeline would build."""
    from recsys.training.assembly import Assembly
    from recsys.training.fit import fit

    config = config_of(values)
    return Assembly(dataset, fit(dataset, config.recipe), config.plan)


def shop_log(seed=0, users=400, days=40):
    """A simulated shop. Users view items of their taste, buy some later, and rebuy one staple."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        viewed = []
        for day in np.flatnonzero(rng.random(days) < 0.25):
            at = 1_700_006_400 + 86_400 * int(day) + int(rng.integers(80_000))
            basket = [f"staple{user % 37}", *viewed[-1:]]
            rows += [[f"u{user}", item, at, "purchase"] for item in basket]
            viewed = [f"i{user % 5}-{item}" for item in rng.choice(60, 2, replace=False)]
            rows += [[f"u{user}", item, at + n + 1, "View"] for n, item in enumerate(viewed)]
    return [["user_id", "item_id", "timestamp", "event"], *sorted(rows, key=lambda row: row[2])]


TYPED = {"time_column": "timestamp", "event_column": "event", "positives": "event == purchase"}


def shop_project(folder, rows, values=None):
    """A project on `log.csv`, in which `retrain` runs the pipeline in this process."""
    write_rows(folder / "log.csv", rows)
    data = {"name": "files", "interactions": "log.csv", "repeats": True}
    data |= {"time_column": "timestamp"} if "timestamp" in rows[0] else {}
    params = config_of({"data": data} | (values or {})).params
    write_draft(folder, {}, "shop")
    editor().dump(params, folder / "params.yaml")
    return folder


def retrain(first="prepare", fails=False):
    for stage in ("check", *STAGES[STAGES.index(first) : STAGES.index("report")]):
        cli("stage", stage)
    cli("stage", "publish", fails=fails)


def served_events(release="."):
    """The release's events as a sorted list of user, item and time in seconds."""
    data = load_release(Path(release)).data
    rows = zip(data.histories.owners, data.histories.items, data.histories.times, strict=True)
    return sorted((data.users.ids[u], data.items.ids[i], int(at) // SECOND) for u, i, at in rows)


@contextmanager
def service(folder, *options, token=None, command=("recsys",)):
    def is_up():
        with suppress(httpx.TransportError):
            return client.get("/health").is_success

    port, secret = free_port(), ["env", f"RECSYS_TOKEN={token}"] if token else []
    with (
        started(folder, *secret, *command, "serve", "--port", port, *options) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            wait_for(is_up)
            sockets = psutil.Process(process.pid).net_connections()
            assert {s.laddr.ip for s in sockets if s.laddr.port == port} == {"127.0.0.1"}
            yield client
        finally:
            process.terminate()
            process.wait()
