"""A news site's last two days, hour by hour: what is served, against recent popularity.

    python benchmarks/hourly.py [--users SHARE] [--seed N] CLICKS.parquet

The log is Globo's. Each hour's clicks are applied with `recsys update incremental`, and each day
begins with `dvc repro` on an export that lags by an hour. Before an hour is applied, its returning
users are asked about. Popularity gets the half-life that proves best on those same hours.
"""

import argparse
import os
import subprocess
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
from common import print_table
from future import figures

from recsys import Retriever
from recsys.cli import main
from recsys.retrieval.requests import Request

HOUR, HOURS, LAST_HOUR = 3_600_000, 48, 186
HALF_LIVES = (0.05, 0.1, 0.25, 0.5, 1, 2, 4)
"""In hours."""


def popular_lists(log, seen, now, half_life):
    past = log["timestamp"] < now
    weights = 0.5 ** ((now - log["timestamp"][past]) / HOUR / half_life)
    best = np.argsort(-np.bincount(log["item_id"][past], weights))[:500].astype(str).tolist()
    return {user: [item for item in best if item not in own] for user, own in seen.items()}


def asked(log, now):
    """The earlier items and the hour's new items of each returning user of the hour."""
    is_now = (log["timestamp"] >= now) & (log["timestamp"] < now + HOUR)
    is_past = (log["timestamp"] < now) & np.isin(log["user_id"], log["user_id"][is_now])
    seen, wanted = defaultdict(set), defaultdict(set)
    for user, item in zip(
        *(log[c][is_past].astype(str).tolist() for c in list(log)[:2]), strict=True
    ):
        seen[user].add(item)
    for user, item in zip(
        *(log[c][is_now].astype(str).tolist() for c in list(log)[:2]), strict=True
    ):
        if user in seen and item not in seen[user]:
            wanted[user].add(item)
    return seen, wanted


def replay(clicks, seed):
    """Yield for each hour its users, and the NDCG@10 of what is served and of each half-life."""
    log = clicks.fetchnumpy()
    start = log["timestamp"].min() // HOUR * HOUR + (LAST_HOUR - HOURS) * HOUR
    for hour in range(HOURS):
        now = start + hour * HOUR
        if hour % 24 == 0:
            clicks.filter(f"timestamp < {now - HOUR * bool(hour)}").to_parquet("log.parquet")
            if not hour:
                settings = [f"--set={s}" for s in ("data.repeats=false", f"seed={seed}")]
                main(
                    ["init", ".", "--interactions=log.parquet", "--set=train.threads=1", *settings]
                )
            subprocess.run(["dvc", "repro"], check=True)
        seen, wanted = asked(log, now)
        answers = Retriever.load().recommend_many([Request(user_id=user) for user in wanted])
        lists = [{user: answer.items for user, answer in zip(wanted, answers, strict=True)}]
        lists += [popular_lists(log, seen, now, half_life) for half_life in HALF_LIVES]
        row = [len(wanted), *(figures(each, wanted)[1] for each in lists)]
        print("hour", hour, np.round(row, 4).tolist(), flush=True)
        yield row
        clicks.filter(f"timestamp >= {now} AND timestamp < {now + HOUR}").to_parquet("hour.parquet")
        main(["update", "incremental", "hour.parquet"])
        main(["prune", "--keep", "2"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clicks", type=os.path.abspath)
    parser.add_argument("--users", type=float, default=1.0, help="the share that is sampled")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    clicks = duckdb.connect().read_parquet(options.clicks)
    clicks = clicks.filter(f"hash(user_id) % 1000 < {options.users * 1000}")
    clicks = clicks.select("user_id, article_id AS item_id, click_timestamp AS timestamp")
    with TemporaryDirectory() as folder:
        os.chdir(Path(folder))
        users, served, *popular = np.array(list(replay(clicks, options.seed))).T
    best = int(np.argmax([own @ users for own in popular]))
    ours, theirs = (np.average(own, weights=users) for own in (served, popular[best]))
    row = {"queries": int(users.sum()), "served": ours, "popularity": theirs}
    row |= {"its half-life (h)": HALF_LIVES[best], "lead": f"{ours / theirs - 1:+.1%}"}
    print_table([row | {"hours behind": f"{(served < popular[best]).sum()} of {HOURS}"}])
