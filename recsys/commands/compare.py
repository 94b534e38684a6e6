"""`recsys compare`."""

from pathlib import Path

from recsys.config import Config
from recsys.experiments.comparing import compare_releases, live_results


def compare(releases: list[str], events: str | None, log: Path | None) -> None:
    config = Config.load()
    if log:
        line = "release {release}: hit rate {mean:.4f} [{low:.4f}, {high:.4f}] over {lists:,} lists"
        rows = live_results(config, log, events)
    else:
        line = "{metric:<11}{first:.4f} to {second:.4f}  {mean:+.4f} [{low:+.4f}, {high:+.4f}]  "
        line += "the second is {outcome}, over {users:,} users"
        rows = compare_releases(config, releases, events)
    print(*(line.format(**row) for row in rows), sep="\n")
