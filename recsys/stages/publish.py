"""Copy the release and its index into the store, which DVC never cleans."""

from recsys.common import paths
from recsys.common.storage import write_json
from recsys.config import Config
from recsys.project.stage_runs import tracked
from recsys.releases.publishing import publish_export
from recsys.releases.store import Store, notes_of
from recsys.reporting.tracking import git_commit

PERSONAL = ("known.users.", "known.histories.", "patch.")


def run(config: Config) -> None:
    root = config.project
    folders = [root / paths.EXPORT, root / paths.INDEXES / paths.EXPORT.name]
    release, export = publish_export(Store(root / paths.STORE), folders, git_commit(root))
    notes = notes_of(release)
    write_json(root / paths.PUBLISHED, {"export": export})
    private = () if config.tracking.share_users else PERSONAL
    files = [file for file in sorted(release.iterdir()) if not file.name.startswith(private)]
    with tracked(config, "publish") as tracker:
        tracker.artifact(
            "release", files, {key: notes[key] for key in ("commit", "data", "export")}
        )
