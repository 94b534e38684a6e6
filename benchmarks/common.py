"""What the benchmarks share: the data, the peers' environments and the printing."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import duckdb

from recsys.config import Config
from recsys.data.prepare import prepare

HERE = Path(__file__).parent
ROOT = HERE.parent
THREADS = 2
PEER_PYTHON = os.environ.get("PEER_PYTHON", "python3.11")
"""RecBole installs on none later, and RecTools on none after 3.13."""


def load(params):
    """The checkout's config with `params` set, and its prepared dataset."""
    config = Config.load(ROOT).override(params)
    return config, prepare(config.data, config.split, ROOT).dataset


def run_peer(name, script, *arguments, threads=THREADS):
    """Run `peers/SCRIPT` in the environment of `peers/NAME.txt`, and return the JSON it prints."""
    python = HERE / ".peers" / name / "bin" / "python"
    if not python.exists():
        subprocess.run([PEER_PYTHON, "-m", "venv", python.parents[1]], check=True)
        requirements = HERE / "peers" / f"{name}.txt"
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
    command = [python, HERE / "peers" / script, *map(str, arguments)]
    environment = os.environ | {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "OPENBLAS")}
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout
    return json.loads(printed.splitlines()[-1])


def one_job_a_core():
    return ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("spawn"))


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


def measured(command, folder):
    """Run a command. Returns its seconds, and the peak gigabytes of its largest process."""
    with stopwatch() as seconds:
        process = subprocess.Popen([*map(str, command)], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return seconds[0], usage.ru_maxrss * 1024 / 1e9


def generated_log(path, events, users, items):
    """A simulated CSV log in which a user's items come from a few topics, each with a long tail."""
    topics = max(items // 500, 1)
    duckdb.sql(
        f"""COPY (
            SELECT 'u' || u AS user_id,
                'i' || ((hash(u, hash(n, 1) % 3) % {topics})::BIGINT * 500
                    + floor(500 * pow(hash(n, 2) % 1000000 / 1e6, 2))::BIGINT) AS item_id,
                1700000000000 + n * 100 AS timestamp
            FROM (SELECT range AS n, hash(range) % {users} AS u FROM range({events}))
        ) TO '{path}'"""
    )
