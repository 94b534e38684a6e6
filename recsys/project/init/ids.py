"""Choosing the log's user and item columns, and the keys of the tables that describe them."""

import re
from dataclasses import dataclass

from recsys.common.errors import DataError
from recsys.data.prepare import FEW_DESCRIBED
from recsys.data.reading.cells import column_key
from recsys.project.init.draft import Proposal
from recsys.project.init.names import SESSIONS, candidates, keys_of, undecided
from recsys.project.init.sample import Sample

MOSTLY = 0.5


@dataclass
class Join:
    """A column of the log, a key of the item or user table, and the share of ids that it finds."""

    column: str
    key: str
    share: float


def possible_keys(side: str, columns: list[str], logged: list[str]) -> list[str]:
    """Return the columns of an item or user table that its names suggest as its key."""
    in_log = {key for name in logged for key in keys_of(name)}
    shared = [column for column in columns if column_key(column) in in_log]
    plain = [column for column in columns if column_key(column) == "id"]
    own = [column for column in candidates(side, columns) if "." not in column]
    return list(dict.fromkeys([*shared, *own, *plain])) or list(candidates(side, columns))


def joins_of(log: Sample, options: list[str], table: Sample) -> list[Join]:
    """Return the ways of joining that find nearly as many ids as the best, the likeliest first."""
    keys = table.text.columns
    # A column that many rows share, such as a parent product, is no key if another one is.
    unique = [key for key in keys if len(table.counts(key)) > 0.9 * table.rows] or keys
    joins = [Join(name, key, log.joined(name, table, key)) for name in options for key in unique]
    best = max(join.share for join in joins)
    close = [join for join in joins if join.share >= 0.8 * best]
    return sorted(close, key=lambda join: column_key(join.key) not in keys_of(join.column))


def choose_id(side: str, log: Sample, options: list[str], proposal: Proposal) -> str:
    """Return the best of the `options` by name and by how full it is, or raise to ask."""
    if len(options) == 1:
        return options[0]
    path, tiers = proposal.table("interactions").path, candidates(side, options)
    filled = {column: log.filled(column) for column in options}
    figures = ", ".join(f"{column} is {share:.0%} filled" for column, share in filled.items())
    full = [column for column in options if filled[column] >= MOSTLY * max(filled.values())]
    rank = {column: (tiers.get(column, 99), column.count(".")) for column in full}
    best = [column for column in full if rank[column] == min(rank.values())]
    chosen = best[0]
    if any(not _are_alike(log, chosen, other) for other in best[1:]):
        raise undecided(side, best, path, f"Their names suit it equally: {figures}.")
    people = [name for name in options if filled[name] and not SESSIONS & {*keys_of(name)}]
    if side == "user" and people and chosen not in people:
        raise undecided(side, options, path, f"Most rows have only a session: {figures}.")
    if chosen != options[0] or filled[chosen] < max(filled.values()):
        proposal.reasons[f"{side}_column"] = figures
    others = ", ".join(column for column in options if column != chosen)
    proposal.hints.append(f"The {side} is {chosen}. For {others}, pass --{side}-column.")
    return chosen


def propose_placeholders(side: str, log: Sample, proposal: Proposal) -> None:
    """Propose as missing the placeholders in the user or item column."""
    if found := log.placeholders(proposal.data[f"{side}_column"]):
        share = sum(found.values()) / log.rows
        reason = f"{share:.0%} of the first rows, far more than one {side} would have"
        proposal.offer(f"missing_{side}_ids", list(found), reason)


def warn_of_few_rows(side: str, join: Join, proposal: Proposal) -> None:
    """Say so if the table describes few of the log's users or items."""
    if join.share < FEW_DESCRIBED:
        proposal.hints.append(
            f"WARNING: data.{side}s describes only {join.share:.0%} of the log's {side}s, when its "
            f"{join.key} is joined to {join.column}. Check --{side}-column and "
            f"data.{side}s.id_column."
        )


def refuse_several_items(log: Sample, column: str, path: str) -> None:
    """Raise if cells such as `N5 N9 N20` would each become one item."""
    cells = set(log.cells(column, 5000))
    lists = [re.split(r"[\s,;|]+", cell) for cell in cells]
    # The ids in a list have one shape, unlike the words of a name or the parts of a code.
    several = [
        ids
        for ids in lists
        if len(ids) > 1
        and all(re.search(r"\d", id_) for id_ in ids)
        and len({re.sub(r"\d+", "0", id_) for id_ in ids}) == 1
    ]
    lengths = {len(ids) for ids in lists}
    uses = [id_ for ids in several for id_ in ids]
    places = {(place, id_) for ids in several for place, id_ in enumerate(ids)}
    changes_places = len(places) > 1.2 * len(set(uses)) and max(lengths, default=0) > 2
    if len(several) > 0.3 * len(cells) and (len(lengths) > 1 or changes_places):
        raise DataError(
            f"{path}: the column '{column}' holds several items in a cell, such as "
            f"{' '.join(min(several))[:60]!r}. Give each item a row, or write them as a JSON list."
        )


def _are_alike(log: Sample, first: str, second: str) -> bool:
    """Whether two columns divide the rows in the same way."""
    pairs = f"count(DISTINCT ({log.cell(first)}, {log.cell(second)}))"
    return log.value(pairs) == len(log.counts(first)) == len(log.counts(second))
