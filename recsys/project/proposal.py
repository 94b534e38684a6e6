"""Proposing a `data` section from the files themselves."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recsys.common.errors import DataError
from recsys.data.reading.cells import column_key
from recsys.data.reading.declaration import Table
from recsys.data.reading.sql import Database, scratch_database
from recsys.data.reading.tables import column_names, load_tables
from recsys.project.columns import ALL_NAMES, candidates, choose
from recsys.project.kinds import guess_kind

SAMPLE_ROWS = 200_000
FEATURE_SAMPLE_ROWS = 10_000
REPEATS_ABOVE = 0.15
_CLICKS = {"click", "clicked", "isclick", "isclicked", "label"}
_QUANTITIES = {"quantity", "qty"}
_TITLES = (
    "title",
    "movietitle",
    "name",
    "itemname",
    "productname",
    "标题",
    "商品名称",
    "description",
)
_LISTINGS = {
    "listed",
    "listedat",
    "uploaddt",
    "uploaddate",
    "uploadedat",
    "publishedat",
    "availablefrom",
}


@dataclass
class Proposal:
    """A `data` section that is being filled in, with what the user should be told."""

    data: dict[str, Any]
    reasons: dict[str, str] = field(default_factory=dict)
    """Why a key has its value."""
    hints: list[str] = field(default_factory=list)

    def offer(self, key: str, value: Any, reason: str = "") -> None:
        """What the user has set stands."""
        if key not in self.data:
            self.data[key], self.reasons[key] = value, reason

    def table(self, key: str) -> Table:
        value = self.data[key]
        return Table.parse({"path": value} if isinstance(value, str) else value, f"data.{key}")


def propose(stated: dict[str, Any]) -> Proposal:
    """`stated` is the `data` section so far, with paths as the user typed them."""
    proposal = Proposal(dict(stated))
    with scratch_database() as db:
        _propose_log(db, proposal)
        for side in ("item", "user"):
            if proposal.data.get(f"{side}s"):
                _propose_features(db, proposal, side)
    return proposal


def _propose_log(db: Database, proposal: Proposal) -> None:
    data, table = proposal.data, proposal.table("interactions")
    stated = [data[key] for role in ("user", "item", "time") if (key := f"{role}_column") in data]
    columns = column_names(db, table, Path(), [*ALL_NAMES, *filter(None, stated)])
    if len(columns) == 1 and re.fullmatch(r"\w*\d\w*( \w*\d\w*)+", columns[0]):
        table = table.model_copy(update={"format": "sequences"})
        data["interactions"] = table.model_dump(exclude_defaults=True)
        columns = ["user_id", "item_id"]
    for role in ("user", "item"):
        data[f"{role}_column"] = choose(role, columns, data.get(f"{role}_column"), table.path)
    if data.get("time_column") or ("time_column" not in data and candidates("time", columns)):
        data["time_column"] = choose("time", columns, data.get("time_column"), table.path)
    elif "file_order_is_time" not in data:
        reason = "no time column was found; set this if earlier rows happened earlier"
        proposal.offer("file_order_is_time", False, reason)
        proposal.hints.append(f"If one of {', '.join(columns)} is the time, set data.time_column.")

    keys = {column_key(column): column for column in columns}
    roles = [data[key] for key in ("user_column", "item_column", "time_column") if data.get(key)]
    signals = [keys[key] for key in keys if key in _CLICKS | _QUANTITIES]
    log = load_tables(db, "log", [table], Path(), roles + signals, SAMPLE_ROWS)
    for column in signals:
        cell = log.cell(column)
        if column_key(column) in _QUANTITIES and db.value(
            f"SELECT bool_or({cell}[1] = '-') FROM log"
        ):
            proposal.offer("filters", [f"{column} > 0"], "negative quantities are returns")
        is_flag = f"lower({cell}) IN ('0', '1', '0.0', '1.0', 'true', 'false', 'yes', 'no')"
        if column_key(column) in _CLICKS and db.value(f"SELECT bool_and({is_flag}) FROM log"):
            proposal.offer("positives", [f"{column} == 1"], "other rows were shown and not chosen")
    if "positives" not in data:
        for column in (
            keys[key]
            for key in keys
            if re.fullmatch("rating|event(type)?|action|behavior(type)?", key)
        ):
            proposal.hints.append(
                f"Every row counts. To narrow that by {column}, set data.positives."
            )

    user, item = log.cell(data["user_column"]), log.cell(data["item_column"])
    moment = log.cell(data["time_column"]) if data.get("time_column") else "rowid"
    repeats = db.value(
        f"SELECT 1 - count(DISTINCT ({user}, {item})) / count(DISTINCT ({user}, {item}, {moment})) "
        f"FROM log WHERE {user} IS NOT NULL AND {item} IS NOT NULL HAVING count(*) > 0"
    )
    if repeats is None:
        raise DataError(f"{table.path} has no row with both a user and an item.")
    reason = f"{repeats:.0%} of the first rows repeat an item; true lets such items be recommended"
    proposal.offer("repeats", repeats > REPEATS_ABOVE, reason)
    if not data.get("items") and (titles := [keys[key] for key in _TITLES if key in keys]):
        proposal.offer("title_column", titles[0], "for reports only")


def _propose_features(db: Database, proposal: Proposal, side: str) -> None:
    data, table = proposal.data, proposal.table(f"{side}s")
    logged = data[f"{side}_column"]
    columns = column_names(db, table, Path(), [*ALL_NAMES, logged, table.id_column or "id"])
    keys = {column_key(column): column for column in columns}
    key = keys.get(column_key(table.id_column or logged))
    if key is None:
        found = [] if table.id_column else candidates(side, columns) or [keys.get("id", "")]
        if len(found) != 1 or not found[0]:
            raise DataError(
                f"Cannot tell which column of {table.path} is the {side}'s id. Pass "
                f"--set data.{side}s.id_column=C with one of: {', '.join(columns)}."
            )
        key = found[0]
        data[f"{side}s"] = table.model_dump(exclude_defaults=True) | {"id_column": key}
    if side == "item" and (titles := [keys[name] for name in _TITLES if name in keys]):
        proposal.offer("title_column", titles[0], "for reports only")
    if f"{side}_features" in data:
        return
    others = [column for column in columns if column != key]
    sample = load_tables(db, "sample", [table], Path(), [key, *others], FEATURE_SAMPLE_ROWS)
    guesses = {column: guess_kind(sample, column, side == "user") for column in others}
    features = {column: guess.feature for column, guess in guesses.items() if guess.feature}
    proposal.offer(f"{side}_features", features, "category, tags, number, date, text or vector")
    proposal.hints += [
        f"Left out the {side} column {column}: {guess.reason}."
        for column, guess in guesses.items()
        if not guess.feature
    ]
    dates = [
        column
        for column in others
        if column_key(column) in _LISTINGS and features.get(column) == "date"
    ]
    if side == "item" and dates and data.get("time_column"):
        proposal.offer("available_column", dates[0], "an item is not recommended before this date")
