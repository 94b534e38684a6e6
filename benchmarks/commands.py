"""Each stage and command, on simulated or real logs: seconds and peak gigabytes.

python benchmarks/commands.py [--stages-only] [--skip REGEX] [--set KEY=VALUE]... [LOG ...]

A log is a file, whose user, item and time are in `--columns`, or a number of simulated events, with
a user for every 25 and an item for every 50. Its last 1% is held back for the updates. Training is
one epoch, and evaluation scores a sample of 2,000 users. Rules read a made-up stock and brand.
"""

import argparse
import json
import re
import shlex
from itertools import filterfalse
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from common import generated_log, measured, print_table

from recsys.config import parse_assignments
from recsys.stages import STAGES

PARAMS = ["train.epochs=1", "train.validation_users=2000", "evaluate.max_users=2000"]
RULED = ["data.items=items.csv", "data.item_features={}"]
RULED += ["data.item_filters={stock: number, brand: category}"]
RULES = "--where stock>=1 --max-per brand=2 --new-items 0.1"
COMMANDS = [
    "recsys --help",
    "recsys releases",
    "recsys recommend --user {user}",
    f"recsys recommend --user {{user}} {RULES} --explain",
    "recsys recommend --similar-to {item}",
    "recsys recommend --together {item}",
    "recsys recommend --histories day.csv --output top.csv",
    "recsys recommend --all --output top.parquet",
    f"recsys recommend --all {RULES} --output top.parquet",
    "recsys export exported",
    "recsys set-items items.csv",
    "recsys add-items new.csv",
    "recsys update incremental day.csv",
    "recsys update full day.csv",
    "recsys remove --items {item} --users {user}",
    "recsys rollback",
    "recsys prune --keep 1",
    "dvc repro",
    "dvc repro --quiet",
    """python -c 'import recsys; recsys.fit("log.csv", params={params})'""",
]


def write_tables(folder, log, columns):
    """Write the log, its last day and the catalogues. Returns the first event's user and item."""
    if log.isdigit():
        events, log, columns = int(log), folder / "all.csv", "user_id,item_id,timestamp"
        generated_log(log, events + events // 100, users=events // 25, items=events // 50)
    rows = duckdb.sql(
        f"SELECT * FROM (SELECT {columns} FROM '{log}') t(user_id, item_id, timestamp)"
    )
    [(cut,)] = rows.aggregate("quantile_disc(timestamp, 100 / 101)").fetchall()
    past = rows.filter(f"timestamp <= '{cut}'")
    past.to_csv(str(folder / "log.csv"))
    rows.filter(f"timestamp > '{cut}'").to_csv(str(folder / "day.csv"))
    made_up = "item_id, hash(item_id) % 10 AS stock, 'b' || hash(item_id, 1) % 50 AS brand"
    past.select(made_up).distinct().to_csv(str(folder / "items.csv"))
    (folder / "new.csv").write_text("item_id,stock,brand\nnew,1,b1\n")
    return past.limit(1).fetchall()[0][:2]


def costs(log, options):
    with TemporaryDirectory() as folder:
        user, item = write_tables(Path(folder), log, options.columns)
        settings = [f"--set={p}" for p in options.set + RULED * (not options.stages_only)]
        yield "init", measured(["recsys", "init", ".", "--interactions=log.csv", *settings], folder)
        for stage in STAGES:
            yield stage, measured(["recsys", "stage", stage], folder)
        params = json.dumps(parse_assignments(options.set))
        chosen = filterfalse(re.compile(options.skip).search, COMMANDS)
        for command in [] if options.stages_only else chosen:
            words = [
                word.format(user=user, item=item, params=params) for word in shlex.split(command)
            ]
            yield command, measured(words, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=["50000", "2000000"])
    parser.add_argument("--columns", default="user_id,item_id,timestamp")
    parser.add_argument("--stages-only", action="store_true")
    parser.add_argument("--skip", default="^$", help="leaves out the commands that match")
    parser.add_argument("--set", action="append", default=PARAMS)
    options, rows = parser.parse_args(), {}
    for log in options.logs:
        for command, (seconds, memory) in costs(log, options):
            row, name = rows.setdefault(command, {"command": command}), Path(log).name
            row |= {f"{name} (s)": round(seconds, 2), f"{name} (GB)": round(memory, 1)}
            print(row, flush=True)
    print_table(list(rows.values()))
