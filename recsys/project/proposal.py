"""Proposing a `data` section from the files themselves."""

from typing import Any

from recsys.data.reading.sql import scratch_database
from recsys.project.init.draft import Proposal
from recsys.project.init.features import propose_features
from recsys.project.init.layout import holds_sequences
from recsys.project.init.log import SIDES, LogJudge, named_columns

__all__ = ["Proposal", "propose"]


def propose(stated: dict[str, Any]) -> Proposal:
    """Complete a `data` section, whose paths are as the user typed them, from its files."""
    proposal = Proposal(dict(stated))
    data = proposal.data
    if holds_sequences(proposal.table("interactions")):
        proposal.amend_table("interactions", format="sequences")
    with scratch_database() as db:
        log = LogJudge(db, proposal)
        described = {
            side: named_columns(db, proposal, f"{side}s") for side in SIDES if data.get(f"{side}s")
        }
        keys = {side: log.choose(side, described.get(side)) for side in SIDES}
        log.propose_rest()
        for side, columns in described.items():
            propose_features(db, proposal, side, columns, str(keys[side]))
    first = [*stated, "user_column", "item_column", "time_column"]
    proposal.data = {key: data[key] for key in (*first, *data) if key in data}
    return proposal
