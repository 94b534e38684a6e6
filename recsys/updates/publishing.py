"""Storing the pipeline's release, and serving it if it passes the gate."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any

from recsys.common import paths
from recsys.common.errors import RecsysError
from recsys.common.storage import read_json, write_json
from recsys.releases.gate import Check, GateConfig, Notes, data_checks, figures_of, is_same_data
from recsys.releases.overrides import Overrides
from recsys.releases.publishing import export_digest, serve, sound_notes, store_release
from recsys.releases.store import SERVED, Store

logger = logging.getLogger(__name__)
BROKEN, WORSE, EXPERIMENT = "held: data", "held: quality", "held: experiment"


class BrokenData(RecsysError):
    """The data differs from the served release's more than a sound export would."""


def publish(
    root: Path, config: GateConfig, commit: str | None, is_experiment: bool, catalogue_time: float
) -> tuple[Path, Notes]:
    """Store the project's release and write `reports/gate.json`. Returns its folder and notes.

    `catalogue_time` is when the table of items was last written, in Unix seconds.
    """
    store = Store(root / paths.STORE)
    folders = [root / paths.EXPORT, root / paths.INDEXES / paths.EXPORT.name, root / paths.TESTED]
    metrics, verdict = read_json(root / paths.METRICS), read_json(root / paths.DETAILS)
    notes: Notes = {
        "kind": "experiment" if is_experiment else "pipeline",
        "export": export_digest(folders),
        "commit": commit,
        "catalogue_time": catalogue_time,
        "figures": figures_of(read_json(root / paths.DATA_REPORT)),
        "test": {metric: metrics["test"][metric] for metric in verdict["headline"]},
        "loses": any(row["high"] < 0 for row in verdict["verdict"]),
    }
    with store.locked():
        current = store.current()
        served = sound_notes(current)
        if current and served.get("export") == notes["export"]:
            logger.info("Release %s already stems from this export.", current.name)
            write_json(root / paths.GATE, {"verdict": SERVED, "checks": served.get("checks", [])})
            return current, served
        data: list[Check] = []
        quality: list[Check] = []
        old = served.get("figures", {})
        if current and served and is_same_data(current, old, folders[0], notes["figures"]):
            data = data_checks(current, old, notes["figures"], config)
            quality = _quality_checks(current, served, folders, notes, config)
        failed = [check for check in data if not check.passed]
        notes["verdict"] = EXPERIMENT if is_experiment else BROKEN if failed else SERVED
        if notes["verdict"] == SERVED and (failed := [c for c in quality if not c.passed]):
            notes["verdict"] = WORSE
        notes["checks"] = [asdict(check) for check in data + quality]
        release = store_release(store, folders, notes | {"parent": current and current.name})
        write_json(root / paths.GATE, {key: notes[key] for key in ("verdict", "checks")})
        if notes["verdict"] == SERVED:
            logger.info("Published release %s.", promote(store, release).name)
    _tell_if_held(release, notes["verdict"], failed)
    return release, sound_notes(release)


def promote(store: Store, release: Path) -> Path:
    """Serve a release, with the updates and edits of the one that it replaces."""
    with store.locked():
        current = store.current()
        served, notes = sound_notes(current), sound_notes(release)
        figures, written = notes.get("figures"), notes.get("catalogue_time")
        was_updated = served.get("kind") not in (None, "pipeline", "experiment")
        if current and current != release and was_updated:
            from recsys.updates.replay import replay

            if not figures or is_same_data(current, served.get("figures", {}), release, figures):
                release = replay(store, current, release)
        release, overrides = serve(store, release), Overrides.load(store.root)
        if (
            overrides.columns
            and current
            and served
            and written
            and written > served.get("catalogue_time", 0)
        ):
            overrides.yield_to(current, release, written)
            overrides.save(store.root)
        return release


def _quality_checks(
    current: Path, served: Notes, folders: list[Path], notes: Notes, config: GateConfig
) -> list[Check]:
    """On the new test if the served release has seen none of it, else on what both tests share."""
    from recsys.evaluation import pairing
    from recsys.retrieval.retriever import Retriever

    metrics, new = list(notes["test"]), pairing.Test.load(folders[0], folders[-1])
    rows: list[dict[str, Any]] = pairing.on_common_test(pairing.Test.load(current), new, metrics)
    basis = "the common test"
    seen_to = served.get("updated_to", served.get("trained_to"))
    if new and new.begins and seen_to and new.begins > seen_to:
        targets, basis = pairing.sample_of(new.targets), "events that neither has seen"
        # The stored lists are from before any rule, so a new rule cannot hold a release back.
        retriever = Retriever.load(current)
        retriever = Retriever(retriever.release.without_rules(), retriever.index)
        lists = pairing.lists_of(retriever, targets, metrics)
        rows = pairing.paired(lists, new.lists, targets, metrics)
    if not rows:
        before, after = served.get("loses", False), notes["loses"]
        return [Check("losing to a baseline", before, after, before or not after)]
    return [
        Check(
            *(f"{row['metric']} on {basis}", float(row["first"]), float(row["second"])),
            passed=bool(row["high"] >= 0 or row["mean"] >= -config.tolerance * row["first"]),
        )
        for row in rows
    ]


def _tell_if_held(release: Path, verdict: str, failed: list[Check]) -> None:
    held = f"Release {release.name} is stored but NOT served"
    accept = f"`recsys promote {int(release.name)}` serves it anyway."
    reasons = "; ".join(map(str, failed))
    if verdict == BROKEN:
        raise BrokenData(f"{held}, as its data looks broken: {reasons}. If that is right, {accept}")
    if verdict == WORSE:
        logger.warning("%s, as it is clearly worse: %s. %s", held, reasons, accept)
    if verdict == EXPERIMENT:
        # Its number would mislead, as a queued experiment has a store of its own.
        logger.info("An experiment is NOT served. `recsys publish` offers the workspace's one.")
