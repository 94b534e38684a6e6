"""Each stage and command on simulated logs of several sizes: seconds and peak gigabytes.

python benchmarks/commands.py [--stages-only] [--set KEY=VALUE]... [EVENTS ...]

A log has a user for every 25 events and an item for every 50. Training is one epoch, and
evaluation scores a sample of 2,000 users.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from common import generated_log, measured, print_table

from recsys.stages import STAGES

PARAMS = ["train.epochs=1", "train.validation_users=2000", "evaluate.max_users=2000"]
COMMANDS = [
    "--help",
    "releases",
    "recommend --user u1",
    "recommend --similar-to i1",
    "recommend --histories day.csv --output top.csv",
    "recommend --all --output top.parquet",
    "export exported",
    "add-items items.csv",
    "update incremental day.csv",
    "update full day.csv",
    "remove --items i1 --users u1",
    "rollback",
    "prune --keep 1",
]


def costs(events, params, commands):
    with TemporaryDirectory() as folder:
        generated_log(Path(folder, "log.csv"), events, users=events // 25, items=events // 50)
        later = f"SELECT user_id, item_id, timestamp + {events * 100} AS timestamp"
        duckdb.sql(
            f"COPY ({later} FROM '{folder}/log.csv' LIMIT {events // 100}) TO '{folder}/day.csv'"
        )
        Path(folder, "items.csv").write_text("item_id\nnew\n")
        start = ["recsys", "init", ".", "--interactions=log.csv", *(f"--set={p}" for p in params)]
        yield "init", measured(start, folder)
        for command in [*(f"stage {stage}" for stage in STAGES), *commands]:
            yield command, measured(["recsys", *command.split()], folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=int, nargs="*", default=[50_000, 3_000_000])
    parser.add_argument("--stages-only", action="store_true")
    parser.add_argument("--set", action="append", default=PARAMS)
    options, rows = parser.parse_args(), {}
    for events in options.events:
        for command, (seconds, memory) in costs(
            events, options.set, [] if options.stages_only else COMMANDS
        ):
            row = rows.setdefault(command, {"command": command})
            row |= {f"{events:,} (s)": round(seconds, 2), f"{events:,} (GB)": round(memory, 1)}
            print(row, flush=True)
    print_table(list(rows.values()))
