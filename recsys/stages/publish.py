"""Store the release, where DVC never cleans it, and serve it if it passes the gate."""

from recsys.common import paths
from recsys.common.storage import write_json
from recsys.config import Config
from recsys.project.checks import is_experiment
from recsys.project.fingerprints import catalogue_time
from recsys.project.stage_runs import tracked
from recsys.reporting.tracking import git_commit
from recsys.updates.publishing import publish

PERSONAL = ("known.users.", "known.histories.", "patch.", "journal.", "tested.")


def run(config: Config) -> None:
    root = config.project
    release, notes = publish(
        root, config.gate, git_commit(root), is_experiment(), catalogue_time(config)
    )
    write_json(root / paths.PUBLISHED, {"export": notes["export"]})
    private = () if config.tracking.share_users else PERSONAL
    files = [file for file in sorted(release.iterdir()) if not file.name.startswith(private)]
    with tracked(config, "publish", uploads=sum(file.stat().st_size for file in files)) as tracker:
        tracker.artifact(
            "release", files, {key: notes[key] for key in ("commit", "data", "export")}
        )
