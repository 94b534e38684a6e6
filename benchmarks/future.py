"""What is served, against conventional systems, on what users did after a log was cut.

    python benchmarks/future.py [--seeds N] [--set KEY=VALUE]... CASE_FOLDER...
    python benchmarks/future.py --cut LOG.csv SHARE NEW_CASE_FOLDER

A case has `past.csv.gz` (user_id, item_id, timestamp and perhaps event), `future.csv.gz` (the
distinct later items of users who have a past), perhaps `items.csv.gz`, and `case.json` with
`repeats`, `horizon` (the future's number of events), `set` (what a user would declare) and perhaps
`positives`. No system reads the future. If `case.json` records `rivals`, their figures count too.
"""

import argparse
import json
import os
import subprocess
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
from common import one_job_a_core, print_table, run_peer

from recsys import Retriever
from recsys.retrieval.requests import Request

METRICS = ("recall@50", "ndcg@10")
RANKERS = ("lightgbm", "two_stage")


def cut(log, share, case):
    """Make a case of new items from a CSV log with user_id, item_id and a numeric timestamp."""
    case.mkdir(parents=True)
    events = duckdb.read_csv(str(log), dtype={"user_id": "VARCHAR", "item_id": "VARCHAR"})
    [(moment, rows)] = events.aggregate(
        f"quantile_disc(timestamp, {1 - share}), count(*)"
    ).fetchall()
    past = events.filter(f"timestamp < {moment}").select("user_id, item_id, timestamp")
    later = events.filter(f"timestamp >= {moment}").join(past.set_alias("past"), "user_id", "semi")
    later = later.select("user_id, item_id").distinct().except_(past.select("user_id, item_id"))
    past.to_csv(str(case / "past.csv.gz"))
    later.to_csv(str(case / "future.csv.gz"))
    about = {"repeats": False, "horizon": round(rows * share), "set": ["data.repeats=false"]}
    (case / "case.json").write_text(json.dumps(about))


def future_of(case):
    wanted = defaultdict(set)
    rows = duckdb.connect().read_csv(str(case / "future.csv.gz"), all_varchar=True)
    for user, item in rows.select("user_id, item_id").fetchall():
        wanted[user].add(item)
    return wanted


def figures(lists, wanted):
    """Recall@50 and NDCG@10 of lists by user, as means over the future's users."""
    discounts, rows = 1 / np.log2(np.arange(2, 12)), []
    for user, items in wanted.items():
        hits = np.isin(lists.get(user, [])[:50], list(items))
        gain = hits[:10] @ discounts[: len(hits)] / discounts[: len(items)].sum()
        rows.append((hits.sum() / len(items), gain))
    return np.mean(rows, axis=0).tolist()


def ours(case, settings):
    """Run the defaults as a user would. Returns the figures served and of the tower, and CPU s."""
    about, wanted = json.loads((case / "case.json").read_text()), future_of(case)
    tables = {"interactions": case / "past.csv.gz", "items": case / "items.csv.gz"}
    words = [f"--{table}={path}" for table, path in tables.items() if path.exists()]
    words += [f"--set={setting}" for setting in [*about["set"], "train.threads=1", *settings]]
    with TemporaryDirectory() as project:
        quiet = {"cwd": project, "check": True, "capture_output": True}
        subprocess.run(["recsys", "init", ".", *words], **quiet)
        start = sum(os.times()[2:4])
        # The CPU time of a warm process is not counted among that of children.
        subprocess.run(["dvc", "repro"], env=os.environ | {"RECSYS_COLD_STAGES": "1"}, **quiet)
        seconds, served = sum(os.times()[2:4]) - start, Retriever.load(project)
        requests, found = [Request(user_id=user, k=50) for user in wanted], []
        for retriever in (served, served.tower_alone()):
            answers = retriever.recommend_many(requests)
            found.append(
                figures({u: a.items for u, a in zip(wanted, answers, strict=True)}, wanted)
            )
    print(case.name, *settings, np.round(found, 4).tolist(), f"{seconds:.0f} CPU s", flush=True)
    return *found, seconds


def rivals(case):
    """Each conventional system's figures."""
    wanted = future_of(case)
    with TemporaryDirectory() as folder:
        Path(folder, "users.json").write_text(json.dumps(list(wanted)))
        lists = run_peer("rivals", "rivals.py", case, Path(folder, "users.json"), threads=1)
    found = {name: figures(own, wanted) for name, own in lists.items()}
    print(case.name, {name: np.round(own, 4).tolist() for name, own in found.items()}, flush=True)
    for name, own in json.loads((case / "case.json").read_text()).get("rivals", {}).items():
        found[name] = np.maximum([own[metric] for metric in METRICS], found.get(name, 0)).tolist()
    return found


def rows_of(name, runs, others):
    served, tower, seconds = (np.array(column) for column in zip(*runs, strict=True))
    for place, metric in enumerate(METRICS):
        best = max(others, key=lambda rival: others[rival][place])
        single = max(own[place] for rival, own in others.items() if rival not in RANKERS)
        yield {
            "case": name,
            "metric": metric,
            "served": served[:, place].mean(),
            "sd": served[:, place].std(ddof=len(runs) > 1),
            "best rival": f"{others[best][place]:.4f}, {best}",
            "lead": served[:, place].mean() / others[best][place] - 1,
            "tower": tower[:, place].mean(),
            "its lead over single rivals": tower[:, place].mean() / single - 1,
            "CPU s": seconds.mean(),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=lambda path: Path(path).resolve(), nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--cut", nargs=2, metavar=("LOG", "SHARE"))
    options = parser.parse_args()
    if options.cut:
        cut(options.cut[0], float(options.cut[1]), options.cases[0])
        raise SystemExit
    cases = [case for case in options.cases if case.is_dir()]
    with one_job_a_core() as cores:
        runs = [
            [cores.submit(ours, case, [*options.set, f"seed={seed}"]) for case in cases]
            for seed in range(options.seeds)
        ]
        others = [cores.submit(rivals, case) for case in cases]
        table = [
            row
            for case, own, theirs in zip(cases, zip(*runs, strict=True), others, strict=True)
            for row in rows_of(case.name, [run.result() for run in own], theirs.result())
        ]
    print_table(table)
    for metric in METRICS:
        for column in ("lead", "its lead over single rivals"):
            leads = np.array([row[column] for row in table if row["metric"] == metric])
            mean = np.expm1(np.log1p(leads).mean())
            print(f"{metric}, {column}: geometric mean {mean:+.1%}, worst {leads.min():+.1%}")
