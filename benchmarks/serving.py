"""`recsys serve` beside a plain service of the same model, at 1 million simulated items and k=100.

Each has one worker, and `wrk` (which must be installed) is the client.

    python benchmarks/serving.py FOLDER    # The model is built there, or reused.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import httpx
import numpy as np
import psutil
from common import HERE, generated_log, measured, print_table, stopwatch

from recsys import Retriever
from recsys.releases.files import load_release
from recsys.releases.manifest import write_manifest
from recsys.retrieval.indexes import Hnsw, stored_config
from recsys.retrieval.requests import Request
from recsys.retrieval.tuning import write_index
from recsys.stages import STAGES

ITEMS, USERS, EVENTS, K, PORT, SECONDS = 1_000_000, 200_000, 3_000_000, 100, 8765, 5
CLIENTS = (1, 8, 32)
URL = f"http://127.0.0.1:{PORT}"
PARAMS = [
    "data.item_features={topic: category, size: category, style: category}",
    "data.item_filters={price: number, stock: number}",
    "split.name=leave_one_out",
    "train.epochs=1",
    "train.validation_users=200",
    "negatives.count=1024",
    "evaluate.max_users=200",
    "release.refit=false",
    "release.portable=true",
]
# Lua expressions for more fields of a request. Prices are spread evenly from 0 to 100.
NONE = "''"
SHOP = """', "where": {"stock": {"min": 1}}, "max_per": {"style": 8}'"""
SAME_PERCENT = """', "where": {"price": {"min": 7, "below": 8}}'"""
ANY_PERCENT = """string.format(', "where": {"price": {"min": %f, "below": %f}}', low, low + 1)"""
SCRIPT = """
users = {%s}
request = function()
  local user, low = users[math.random(#users)], math.random() * 99
  local body = '{"user_id": "' .. user .. '", "k": %d' .. %s .. '}'
  return wrk.format("POST", "/recommend", {["Content-Type"] = "application/json"}, body)
end
done = function(summary, latency)
  local e = summary.errors
  print(string.format("[%%f, %%f, %%f, %%d]", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, e.status + e.read + e.timeout))
end
"""


def build(folder):
    folder.mkdir(parents=True)
    generated_log(folder / "log.csv", EVENTS, USERS, ITEMS)
    catalogue = "'i' || range AS item_id, range // 500 AS topic, range % 25 AS size, "
    catalogue += "range // 25 % 20 AS style, hash(range, 1) % 10000 / 100 AS price, "
    catalogue += "hash(range, 2) % 10 AS stock"
    duckdb.sql(f"COPY (SELECT {catalogue} FROM range({ITEMS})) TO '{folder}/items.csv'")
    flags = ["--interactions=log.csv", "--items=items.csv", *(f"--set={param}" for param in PARAMS)]
    measured(["recsys", "init", ".", *flags], folder)
    costs = {stage: measured(["recsys", "stage", stage], folder) for stage in STAGES}
    print_table(
        [{"stage": name, "seconds": s, "GB": memory} for name, (s, memory) in costs.items()]
    )
    release = load_release(folder)
    for name, left_out in [("tower", ("sources.",)), ("graph", ("sources.", "index."))]:
        (folder / name).mkdir()
        for file in release.folder.iterdir():
            if not file.name.startswith((*left_out, "manifest.")):
                (folder / name / file.name).hardlink_to(file)
        if name == "graph":
            write_index(Hnsw(), release, folder / name)
        write_manifest(folder / name, {})


@contextmanager
def running(command, folder, **environment):
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | environment
    process = subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
    try:
        for _ in range(600):
            with suppress(httpx.TransportError):
                httpx.get(f"{URL}/health", timeout=120)
                break
            time.sleep(0.2)
        yield psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


def ours(release, *options):
    return running(["recsys", "serve", f"--port={PORT}", f"--release={release}", *options], folder)


def overlap():
    """The share of the exact tower's lists that the running service returns."""
    with httpx.Client() as client:
        asked = (client.post(f"{URL}/recommend", json={"user_id": user, "k": K}) for user in exact)
        found = [set(reply.json()["items"]) for reply in asked]
    return np.mean([len(a & b) / K for a, b in zip(found, exact.values(), strict=True)])


def under_load(name, clients, fields=NONE, **notes):
    script = folder / "load.lua"
    script.write_text(SCRIPT % (", ".join(map(json.dumps, users)), K, fields))
    for count in clients:
        command = ["wrk", "-t1", f"-c{count}", f"-d{SECONDS}s", "-s", script, URL]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        names = ("requests a second", "p50 (ms)", "p99 (ms)", "errors")
        figures = dict(zip(names, json.loads(printed.splitlines()[-1]), strict=True))
        yield {"clients": count, "service": name, "overlap": notes.get("overlap", "")} | figures


def seconds_until_sold_out():
    """From the start of `recsys set-items` until the service no longer returns the item."""
    body = {"user_id": users[0], "where": {"stock": {"min": 1}}}
    best = httpx.post(f"{URL}/recommend", json=body).json()["items"][0]
    (folder / "stock.csv").write_text(f"item_id,stock\n{best},0\n")
    with httpx.Client() as client, stopwatch() as seconds:
        measured(["recsys", "set-items", "stock.csv"], folder)
        while best in client.post(f"{URL}/recommend", json=body).json()["items"]:
            time.sleep(0.02)
    return seconds[0]


def gigabytes(release, workers):
    """Of all the service's processes after some load, with a shared page counted once."""
    with ours(release, f"--workers={workers}") as process:
        time.sleep(3 * workers)
        list(under_load("", [32]))
        return sum(p.memory_full_info().pss for p in [process, *process.children()]) / 1e9


folder = Path(sys.argv[1]).resolve()
if not folder.exists():
    build(folder)
scorer = Retriever(load_release(folder / "tower"))
users = np.random.default_rng(0).permutation(scorer.data.users.ids)[:20_000].tolist()
answers = scorer.recommend_many([Request(user_id=user, k=K) for user in users[:300]])
exact = {user: set(answer.items) for user, answer in zip(users, answers, strict=False)}
del scorer

with running(
    ["uvicorn", "plain_service:app", f"--port={PORT}", "--no-access-log"],
    HERE / "peers",
    RELEASE=str(folder / "graph"),
    # The same breadth of search as ours gives a user with a typical history.
    EF_SEARCH=str(K + 16 + stored_config(folder / "graph").effort),
):
    rows = [*under_load("plain", CLIENTS, overlap=overlap())]
with ours("graph"):
    rows += under_load("tower, on the plain one's HNSW index", CLIENTS, overlap=overlap())
for name, release in [("tower", "tower"), ("blend", ".")]:
    with ours(release):
        rows += under_load(name, CLIENTS, **{"overlap": overlap()} if name == "tower" else {})
        rows += under_load(f"{name}, a filter and a cap", [8], SHOP)
        rows += under_load(f"{name}, the same 1% each time", [1], SAME_PERCENT)
        rows += under_load(f"{name}, another 1% each time", [1], ANY_PERCENT)
        if name == "blend":
            print(f"`set-items` is live after {seconds_until_sold_out():.2f} s.")
print_table(sorted(rows, key=lambda row: row["clients"]))
print_table(
    [
        {"release": name} | {f"{n} workers (GB)": gigabytes(release, n) for n in (1, 2)}
        for name, release in [("tower", "tower"), ("blend", ".")]
    ]
)
