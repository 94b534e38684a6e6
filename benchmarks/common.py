"""What the benchmarks share: the data, the peers' environments and the printing."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsys.config import Config
from recsys.data.prepare import prepare

HERE = Path(__file__).parent
ROOT = HERE.parent
THREADS = 2
os.environ.setdefault("WANDB_MODE", "disabled")


def load(params):
    """The checkout's config with `params` set, and its prepared dataset."""
    config = Config.load(ROOT).override(params)
    return config, prepare(config.data, config.split, ROOT).dataset


def run_peer(name, script, *arguments):
    """Run `peers/SCRIPT` in the environment of `peers/NAME.txt`, and return the JSON it prints."""
    python = HERE / ".peers" / name / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        requirements = HERE / "peers" / f"{name}.txt"
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
    command = [python, HERE / "peers" / script, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": str(THREADS)}
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout
    return json.loads(printed.splitlines()[-1])


@contextmanager
def stopwatch() -> Iterator[list[float]]:
    """Yields a list that holds the seconds once the block ends."""
    seconds, start = [], time.perf_counter()
    yield seconds
    seconds.append(time.perf_counter() - start)


def print_table(rows):
    print(f"\n{platform.machine()}, {os.cpu_count()} cores\n")
    print("| " + " | ".join(rows[0]) + " |\n|" + "---|" * len(rows[0]))
    for row in rows:
        cells = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row.values())
        print("| " + " | ".join(cells) + " |", flush=True)
