"""Proposing what the columns of the log mean."""

from collections import Counter
from pathlib import Path
from typing import Any

from recsys.common.errors import DataError
from recsys.data.reading.cells import column_key
from recsys.data.reading.nested import Column
from recsys.data.reading.sql import Database, literal
from recsys.data.reading.tables import table_columns
from recsys.project.init import ids
from recsys.project.init.draft import Proposal
from recsys.project.init.layout import order_column
from recsys.project.init.names import (
    ALL_NAMES,
    candidates,
    keys_of,
    stated_column,
    title_among,
    undecided,
)
from recsys.project.init.sample import Sample
from recsys.project.init.signals import is_signal, propose_signals
from recsys.project.init.times import propose_time

REPEATS_ABOVE = 0.15
MAX_COLUMNS = 200
MAX_KEYS = 5_000_000
SIDES = ("item", "user")


def named_columns(db: Database, proposal: Proposal, key: str) -> list[Column]:
    """Return the columns of the table under `key`, less namesakes that have no role."""
    table = proposal.table(key)
    stated = [proposal.data.get(f"{role}_column") for role in ("user", "item", "time")]
    likely = [*ALL_NAMES, *filter(None, stated)]
    likely += [] if key == "interactions" else [table.id_column or "id"]
    columns = table_columns(db, table, Path(), likely)
    uses, needed = Counter(column.name for column in columns), set(map(column_key, likely))
    return [each for each in columns if uses[each.name] == 1 or column_key(each.name) in needed]


class LogJudge:
    """Proposes the log's columns from its first rows, read again if a choice changes them."""

    def __init__(self, db: Database, proposal: Proposal) -> None:
        self.db, self.proposal, self.data = db, proposal, proposal.data
        self.path = proposal.table("interactions").path
        columns = named_columns(db, proposal, "interactions")
        self.lists = {column.name: column.lists for column in columns}
        self.names = [column.name for column in columns if not column.is_object]
        for key in (f"{role}_column" for role in ("user", "item", "time", "event")):
            if self.data.get(key):
                self.data[key] = stated_column(self.data[key], [*self.lists], self.path)
        self.options = {side: self._options(side) for side in ("user", "item")}
        self._loaded: Any = None
        self.sample = self._load()
        continued = [*self.options["user"][:1], *candidates("time", self.names)]
        table = proposal.table("interactions")
        if not table.fill_within and (order := order_column(self.sample, continued)):
            proposal.amend_table("interactions", fill_within=order)
            proposal.hints.append(f"Blank cells are filled down within each {order}.")
            self.sample = self._load()

    def choose(self, side: str, table: list[Column] | None) -> str | None:
        """Choose the user or item column. Return the key of its `table`, if it has one."""
        options, joins = self.options[side], list[ids.Join]()
        if table is not None:
            joins, is_whole = self._joins(side, [each.name for each in table if not each.is_object])
            options = list(dict.fromkeys(join.column for join in joins))
            if options[0] != self.options[side][0] and len(options) == 1:
                self.proposal.reasons[f"{side}_column"] = f"it joins data.{side}s"
        column = ids.choose_id(side, self.sample, options, self.proposal)
        self.data[f"{side}_column"], self.options[side] = column, [column]
        self.sample = self._load()
        ids.propose_placeholders(side, self.sample, self.proposal)
        for join in (join for join in joins if join.column == column):
            if column_key(join.key) != column_key(column):
                self.proposal.amend_table(f"{side}s", id_column=join.key)
            if is_whole:
                ids.warn_of_few_rows(side, join, self.proposal)
            return join.key
        return None

    def propose_rest(self) -> None:
        """Propose the time, the rows that count, `repeats` and the title."""
        data, sample = self.data, self.sample
        ids.refuse_several_items(sample, data["item_column"], self.path)
        for side in SIDES:
            cell = sample.cell(data[f"{side}_column"])
            absent = data.get(f"missing_{side}_ids") or [""]
            listed = ", ".join(literal(str(value)) for value in absent)
            sample.rows -= self.db.value(
                f"DELETE FROM log WHERE {cell} IS NULL OR {cell} IN ({listed})"
            )
        if not sample.rows:
            raise DataError(f"{self.path} has no row with both a user and an item.")
        if "time_column" not in data:
            propose_time(sample, self.proposal)
        propose_signals(sample, self.proposal)
        pair = f"{sample.cell(data['user_column'])}, {sample.cell(data['item_column'])}"
        moment = sample.cell(data["time_column"]) if data.get("time_column") else "rowid"
        # Viewing an item and then buying it is no repeat.
        pair += f", {sample.cell(data['event_column'])}" if data.get("event_column") else ""
        # No user counts for more than 200 rows, so that a bot cannot decide.
        repeats = self.db.value(
            "SELECT weighted_avg(1 - items / occasions, least(occasions, 200)) "
            f"FROM (SELECT count(DISTINCT ({pair})) AS items, count(DISTINCT ({pair}, {moment})) "
            f"AS occasions FROM log GROUP BY {sample.cell(data['user_column'])})"
        )
        reason = f"{repeats:.0%} of the first rows repeat an item; true lets them be recommended"
        self.proposal.offer("repeats", repeats > REPEATS_ABOVE, reason)
        if not data.get("items") and (title := title_among(sample.text.columns)):
            self.proposal.offer("title_column", title, "for reports only")

    def _options(self, side: str) -> list[str]:
        if stated := self.data.get(f"{side}_column"):
            return [stated]
        # `item_ids` or `products` is the item, if it is a list.
        plural = {name.removesuffix("s"): name for name in self.names if self.lists[name]}
        lists = [plural[name] for name in candidates(side, [*plural])]
        if not (found := [*candidates(side, self.names)] or lists):
            raise undecided(side, self.names, self.path)
        return found

    def _load(self) -> Sample:
        table = self.proposal.table("interactions")
        keys = [options[0] for options in self.options.values()]
        state = (table, table.fill_within and keys, [self.lists[key] for key in keys])
        if self._loaded == state:
            return self.sample
        self._loaded = state
        stated = [self.data.get(f"{role}_column") for role in ("time", "event")]
        times = [name for name in self.names if candidates("time", [name.removesuffix("s")])]
        beside = [*times, *filter(is_signal, self.names)]
        in_step = [*filter(None, stated), *(name for name in beside if "." not in name)]
        named = [name for options in self.options.values() for name in options]
        columns = [*named, *in_step, *candidates("time", self.names), *self.names[:MAX_COLUMNS]]
        return Sample.load(self.db, "log", table, columns, keys, in_step)

    def _joins(self, side: str, columns: list[str]) -> tuple[list[ids.Join], bool]:
        """The likely joins to a side's table, and whether all of its keys were seen."""
        table, options = self.proposal.table(f"{side}s"), self.options[side]
        if table.id_column:
            keys = [stated_column(table.id_column, columns, table.path)]
        elif not (keys := ids.possible_keys(side, columns, options)):
            raise DataError(
                f"Cannot tell which column of {table.path} is the {side}'s id. Pass "
                f"--set data.{side}s.id_column=C with one of: {', '.join(columns[:60])}."
            )
        if not self.data.get(f"{side}_column"):
            wanted = {column_key(key) for key in keys} - {"id"}
            shared = [name for name in self.sample.text.columns if wanted & {*keys_of(name)}]
            options = list(dict.fromkeys([*options, *shared]))
        found = Sample.load(self.db, "keys", table, keys, keys[:1], limit=MAX_KEYS)
        return ids.joins_of(self.sample, options, found), found.is_whole
