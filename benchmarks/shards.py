"""Peak memory of each process, with the id tables whole and sharded over two CPU processes.

    python benchmarks/shards.py [ITEMS]

The log is simulated, with an event for every item. Each run is the `train` stage: one epoch of a
cheap model, with validation, a checkpoint and the writing of the model.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import psutil
from common import measured, print_table, stopwatch

from recsys.project.params_file import write_values

ITEMS = int(sys.argv[1]) if sys.argv[1:] else 10_000_000
PARAMS = {
    "split.name": "leave_one_out",
    "model.name": "pooling",
    "negatives.count": 128,
    "train.epochs": 1,
    "train.batch_size": 32_768,
    "train.validation_users": 100,
    "train.threads": 1,
    "release.refit": False,
}


def peaks(folder):
    """Run the stage, and return the peak resident gigabytes of each process that trains."""
    process, found = psutil.Popen(["recsys", "stage", "train"], cwd=folder), {}
    while process.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for each in [process, *process.children(recursive=True)]:
                status = Path(f"/proc/{each.pid}/status").read_text()
                found[each.pid] = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
        time.sleep(0.1)
    if process.returncode:
        sys.exit("The stage failed.")
    return sorted(found.values(), reverse=True)


with TemporaryDirectory() as folder:
    # Each user's last two events are held out, and repeat the items of others.
    events = "range // 22 AS user_id, range AS timestamp, "
    events += (
        f"if(range % 22 < 20, range // 22 * 20 + range % 22, hash(range) % {ITEMS}) AS item_id"
    )
    duckdb.sql(f"COPY (SELECT {events} FROM range({ITEMS // 20 * 22})) TO '{folder}/log.parquet'")
    flags = [f"--set={key}={value}" for key, value in PARAMS.items()]
    measured(["recsys", "init", ".", "--interactions=log.parquet", *flags], folder)
    measured(["recsys", "stage", "prepare"], folder)
    rows = []
    for name, devices in [("whole", 1), ("sharded", 2)]:
        write_values(Path(folder), {"train.devices": devices, "train.shard": devices > 1})
        with stopwatch() as seconds:
            found = peaks(folder)[:devices]
        rows.append(
            {"tables": name, "seconds": seconds[0], "GB": ", ".join(f"{n:.2f}" for n in found)}
        )
    print_table(rows)
