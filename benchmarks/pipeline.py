"""Each stage of `dvc repro` with default settings: its time and peak memory, and the result.

python benchmarks/pipeline.py [PRESET ...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from common import measured, print_table

from recsys.stages import STAGES
from recsys.storage import read_json

for name in sys.argv[1:] or ["amazon-beauty", "ml-1m"]:
    with TemporaryDirectory() as folder:
        params = [f"--set=data.name={name}", "--set=split.name=leave_one_out"]
        measured(["recsys", "init", ".", *params], folder)
        costs = {stage: measured(["dvc", "repro", "-s", stage], folder) for stage in STAGES}
        test = read_json(Path(folder, "reports/metrics.json"))["test"]
    row = {"data": name} | {f"{stage} (s)": round(seconds) for stage, (seconds, _) in costs.items()}
    row["peak GB"] = max(memory for _, memory in costs.values())
    print_table([row | {metric: test[metric] for metric in ("hit_rate@10", "ndcg@10")}])
