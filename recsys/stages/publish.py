"""Copy the release and its index into the store, which DVC never cleans."""

from recsys import layout
from recsys.config import Config
from recsys.experiments.tracking import git_commit
from recsys.retrieval.publishing import publish_export
from recsys.retrieval.store import Store, notes_of
from recsys.stages import tracked
from recsys.storage import write_json

PERSONAL = ("known.users.", "known.histories.", "patch.")


def run(config: Config) -> None:
    root = config.project
    folders = [root / layout.EXPORT, root / layout.INDEXES / layout.EXPORT.name]
    release, export = publish_export(Store(root / layout.STORE), folders, git_commit(root))
    notes = notes_of(release)
    write_json(root / layout.PUBLISHED, {"export": export})
    private = () if config.tracking.share_users else PERSONAL
    files = [file for file in sorted(release.iterdir()) if not file.name.startswith(private)]
    with tracked(config, "publish") as tracker:
        tracker.artifact(
            "release", files, {key: notes[key] for key in ("commit", "data", "export")}
        )
