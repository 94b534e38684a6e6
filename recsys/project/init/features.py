"""Proposing the features of an item or user table."""

from typing import Any

from recsys.data.reading.cells import column_key
from recsys.data.reading.nested import Column
from recsys.data.reading.sql import Database
from recsys.project.init.draft import Proposal
from recsys.project.init.kinds import guess_kind
from recsys.project.init.names import spaced, title_among
from recsys.project.init.sample import Sample

FEATURE_SAMPLE_ROWS = 10_000
MAX_FIELDS = 50
_LISTINGS = {"listed", "listedat", "uploaddt", "uploaddate", "uploadedat", "publishedat"}
_LISTINGS |= {"availablefrom"}
_STOCKS = {"stock", "instock", "stocklevel", "stockquantity", "stockstatus", "inventory"}
_STOCKS |= {"inventoryquantity", "availability", "soldout", "outofstock", "库存"}


def propose_features(
    db: Database, proposal: Proposal, side: str, columns: list[Column], key: str
) -> None:
    """Propose a kind for each column but the `key`, and the title and listing date of items."""
    data, table = proposal.data, proposal.table(f"{side}s")
    spread = next(column.lists for column in columns if column.name == key)
    # A list of objects is judged whole. An object is judged field by field.
    lists = [each for each in columns if each.is_object and len(each.lists) > len(spread)]
    names = [
        column.name
        for column in columns
        if column.name != key
        and (column in lists or not column.is_object)
        and not any(column.name.startswith(f"{each.name}.") for each in lists)
    ]
    if side == "item" and (title := title_among(names)):
        proposal.offer("title_column", title, "for reports only")
    if f"{side}_features" in data:
        return
    fields = [name for name in names if "." in name]
    names = [name for name in names if name not in fields[MAX_FIELDS:]]
    sample = Sample.load(db, "sample", table, [key, *names], [key], limit=FEATURE_SAMPLE_ROWS)
    features: dict[str, Any] = {}
    filters = data.get("item_filters") or {}
    specs = [spec if isinstance(spec, dict) else {} for spec in filters.values()]
    declared = {
        column_key(spec.get("column", name)) for name, spec in zip(filters, specs, strict=True)
    }
    stocks: dict[str, Any] = {}
    for name in (name for name in names if side == "user" or column_key(name) not in declared):
        guess = guess_kind(sample, name, side == "user")
        if side == "item" and column_key(name) in _STOCKS and "." not in name:
            stocks[name] = "number" if sample.share(name, r"-?[\d.,]+") > 0.8 else "category"
        elif not guess.feature:
            proposal.hints.append(f"Left out the {side} column {name}: {guess.reason}.")
        elif "." in name:
            # A dot in a key of params.yaml would read as a section.
            spec = guess.feature if isinstance(guess.feature, dict) else {"kind": guess.feature}
            features[spaced(name).replace(" ", "_")] = spec | {"column": name}
        else:
            features[name] = guess.feature
    proposal.offer(f"{side}_features", features, "category, tags, number, date, text or vector")
    if stocks:
        proposal.offer(
            "item_filters", stocks, "for rules alone, as today's stock says nothing of the past"
        )
    dates = [
        name for name in names if column_key(name) in _LISTINGS and features.get(name) == "date"
    ]
    if side == "item" and dates and data.get("time_column"):
        proposal.offer("available_column", dates[0], "an item is not recommended before this date")
