"""The prepare stage on simulated logs of 5 and 50 million CSV rows: time and peak memory."""

from pathlib import Path
from tempfile import TemporaryDirectory

from common import generated_log, measured, print_table

rows = []
for events in (5_000_000, 50_000_000):
    with TemporaryDirectory() as folder:
        generated_log(Path(folder, "log.csv"), events, users=events // 25, items=events // 50)
        starting, _ = measured(["recsys", "init", ".", "--interactions", "log.csv"], folder)
        seconds, memory = measured(["recsys", "stage", "prepare"], folder)
    rows.append({"rows": f"{events:,}", "init (s)": starting, "prepare (s)": seconds, "GB": memory})
print_table([row | {"ratio": row["prepare (s)"] / rows[0]["prepare (s)"]} for row in rows])
