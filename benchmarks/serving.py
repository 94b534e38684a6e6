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
from common import HERE, generated_log, measured, print_table

from recsys import Retriever
from recsys.releases.store import find_release
from recsys.retrieval.indexes import stored_config
from recsys.retrieval.requests import Request

ITEMS, USERS, EVENTS, K, PORT, SECONDS = 1_000_000, 200_000, 3_000_000, 100, 8765, 8
URL = f"http://127.0.0.1:{PORT}"
PARAMS = [
    "data.item_features={topic: category, size: category, style: category}",
    "split.name=leave_one_out",
    "train.epochs=1",
    "train.validation_users=200",
    "negatives.count=1024",
]
SCRIPT = """
users = {%s}
request = function()
  local body = '{"user_id": "' .. users[math.random(#users)] .. '", "k": %d}'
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
    catalogue = "'i' || range AS item_id, range // 500 AS topic, "
    catalogue += "range % 25 AS size, range // 25 % 20 AS style"
    duckdb.sql(f"COPY (SELECT {catalogue} FROM range({ITEMS})) TO '{folder}/items.csv'")
    flags = ["--interactions=log.csv", "--items=items.csv", *(f"--set={param}" for param in PARAMS)]
    measured(["recsys", "init", ".", *flags], folder)
    stages = ("prepare", "train", "export", "index", "publish")
    costs = {stage: measured(["recsys", "stage", stage], folder) for stage in stages}
    print_table(
        [{"stage": name, "seconds": s, "GB": memory} for name, (s, memory) in costs.items()]
    )


@contextmanager
def running(command, folder, **environment):
    environment = os.environ | {"OMP_NUM_THREADS": "1"} | environment
    process = subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
    try:
        for _ in range(600):
            with suppress(httpx.TransportError):
                httpx.get(f"{URL}/health")
                break
            time.sleep(0.2)
        yield
    finally:
        process.terminate()
        process.wait()


def under_load(name, script, exact):
    with httpx.Client() as client:
        asked = (client.post(f"{URL}/recommend", json={"user_id": user, "k": K}) for user in exact)
        found = [set(reply.json()["items"]) for reply in asked]
    overlap = np.mean([len(a & b) / K for a, b in zip(found, exact.values(), strict=True)])
    rows = []
    for clients in (1, 8, 32):
        command = ["wrk", "-t1", f"-c{clients}", f"-d{SECONDS}s", "-s", script, URL]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        figures = json.loads(printed.splitlines()[-1])
        names = ("requests a second", "p50 (ms)", "p99 (ms)", "errors")
        rows.append(
            {"clients": clients, "service": name, "overlap": overlap}
            | dict(zip(names, figures, strict=True))
        )
    return rows


folder = Path(sys.argv[1]).resolve()
if not folder.exists():
    build(folder)
release = find_release(folder)
scorer = Retriever(Retriever.load(release).release)
users = np.random.default_rng(0).permutation(scorer.data.users.ids)[:20_000].tolist()
answers = scorer.recommend_many([Request(user_id=user, k=K) for user in users[:300]])
exact = {user: set(answer.items) for user, answer in zip(users, answers, strict=False)}
script = folder / "load.lua"
script.write_text(SCRIPT % (", ".join(map(json.dumps, users)), K))

with running(["recsys", "serve", f"--port={PORT}"], folder):
    ours = under_load("recsys", script, exact)
with running(
    ["uvicorn", "plain_service:app", f"--port={PORT}", "--no-access-log"],
    HERE / "peers",
    RELEASE=str(release),
    # The same breadth of search as ours gives a user with a typical history.
    EF_SEARCH=str(K + 16 + stored_config(release).effort),
):
    plain = under_load("plain", script, exact)
print_table(sorted(ours + plain, key=lambda row: row["clients"]))
