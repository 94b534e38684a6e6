"""From declared tables to a `Dataset`, and a report that accounts for every row."""

import logging
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.errors import DataError, suggest
from recsys.common.storage import Columns
from recsys.data.dataset import (
    NEVER,
    UNKNOWN,
    Dataset,
    Entities,
    Part,
    Traits,
)
from recsys.data.facets import Facets
from recsys.data.histories import first_occurrences
from recsys.data.impressions import Impressions
from recsys.data.periods import STRAY, as_text, end_of, usual_range
from recsys.data.presets.locate import locate
from recsys.data.ragged import offsets_of
from recsys.data.reading.attributes import Attributes, align, fit_features
from recsys.data.reading.declaration import DataConfig, Feature
from recsys.data.reading.reader import Tables, read_tables
from recsys.data.splits import Log, Split, held_out_from
from recsys.data.text import TEXT_CACHE, TextEncoder, encode_cached

logger = logging.getLogger(__name__)
FEW_DESCRIBED = 0.5
"""A table that has rows for less than this share of the log's ids is warned of."""


@dataclass
class Prepared:
    """A dataset, and the report that is saved as `reports/data.json`."""

    dataset: Dataset
    report: dict[str, Any]


def prepare(config: DataConfig, split: Split, project: Path) -> Prepared:
    """Read the declared tables, split the events, and fit the features on the training part."""
    encoder = partial(encode_cached, project / TEXT_CACHE)
    transfer = config.open_transfer(project)
    tables = read_tables(config, locate(config, project), transfer.ids if transfer else ())
    if not tables.accounts.rows_kept:
        raise DataError(
            f"None of the log's {tables.accounts.rows_read} rows is left. "
            f"Dropped: {tables.accounts.dropped}."
        )
    rows, user_count = tables.rows, len(tables.user_ids)
    if config.time_column:
        rows = _without_stray_times(tables)
    offsets = offsets_of(np.bincount(rows["user"], minlength=user_count))
    positives = int(np.count_nonzero(rows["weight"]))
    has_order = bool(config.time_column or config.file_order_is_time)
    events = tables.histories(rows, offsets)
    time_zone = config.time_zone if config.time_column else None
    assignment = split.assign(Log(events, has_order, rows["part"], len(tables.item_ids), time_zone))
    parts = assignment.parts
    aside = None
    if not (is_kept := parts != Part.END).all():
        aside = {name: column[~is_kept] for name, column in rows.items()}
        rows, parts = {name: column[is_kept] for name, column in rows.items()}, parts[is_kept]
        offsets = events.where(is_kept).offsets
    in_sequence = ((parts[1:] >= parts[:-1]) | (rows["user"][1:] != rows["user"][:-1])).all()
    if not in_sequence:
        order = np.lexsort((parts, rows["user"]))
        rows, parts = {name: column[order] for name, column in rows.items()}, parts[order]
    event_types = _event_types(tables, rows, parts == Part.TRAIN)
    events = tables.histories(rows, offsets, event_types)
    sizes = [np.bincount(rows["user"][parts == part], minlength=user_count) for part in Part]
    bounds = offsets[:-1, None] + np.cumsum([sizes[Part.END], *sizes[: Part.END]], axis=0).T
    is_target = events.is_positive if config.repeats else first_occurrences(events)
    weights = tables.loss_weights(rows) * is_target
    in_scenario = None if config.scenario is None else _in_scenario(config, tables)
    is_scored = tables.in_scenario[rows["context"]] | (parts == Part.TRAIN)
    _refuse_empty_parts(parts, weights * is_scored)

    def trained(column: str, count: int) -> np.ndarray:
        return np.bincount(rows[column][parts == Part.TRAIN], minlength=count) > 0

    item_rows = _join(tables.item_ids, tables.items, trained("item", len(tables.item_ids)), "item")
    user_rows = _join(tables.user_ids, tables.users, trained("user", user_count), "user")
    available_from = tables.first_seen
    if config.available_column:
        listed = [NEVER if at is None else at for at in align(tables.items.listed, item_rows.rows)]
        available_from = np.minimum(available_from, listed)
    dataset = Dataset(
        traits=Traits(
            timed=bool(config.time_column),
            ordered=bool(has_order and in_sequence),
            strict=split.strict,
            repeats=config.repeats,
            cutoffs=assignment.cutoffs,
            simulated=config.simulate is not None,
            scenario={str(config.scenario_feature): config.scenario} if config.scenario else {},
            test_sees_validation=config.test_sees_validation,
            event_types=event_types,
        ),
        users=user_rows.entities(config.user_features, config.id_buckets, encoder),
        items=item_rows.entities(config.item_features, config.id_buckets, encoder),
        titles=align(tables.items.titles, item_rows.rows) if config.items else tables.titles,
        facets=item_rows.facets(config),
        available_from=available_from,
        events=events,
        bounds=bounds,
        weights=weights,
        context_rows=rows["context"],
        contexts=fit_features(
            config.context_features, tables.contexts, trained("context", tables.context_count), 1
        ),
        released=assignment.released,
        in_scenario=in_scenario,
        spellings=tables.spellings,
        funnel=tables.funnel[0] if tables.funnel else None,
    )
    if aside:
        lengths = np.bincount(aside["user"], minlength=user_count)
        dataset.set_aside = tables.histories(aside, offsets_of(lengths), event_types)
    dataset.impressions = impressions_of(dataset, rows, parts, tables.impressions)
    joins = {"item_table": item_rows.report(), "user_table": user_rows.report()}
    joins["funnel"] = tables.funnel[1] if tables.funnel else {}
    if transfer:
        dataset.users.features, joins["transfer"] = transfer.joined_to(dataset)
    report: dict[str, Any] = {
        "rows_read": tables.accounts.rows_read,
        "rows_kept": tables.accounts.rows_kept,
        "dropped": tables.accounts.dropped,
        "positives": positives,
        "users": int(np.count_nonzero(events.lengths)),
        "items": int(np.count_nonzero(np.bincount(events.items))),
        "catalogue_items": len(dataset.items),
        "events": {part.name.lower(): int(sizes[part].sum()) for part in list(Part)[: Part.END]},
        "repeats_that_are_not_targets": int((events.is_positive & ~is_target).sum()),
        "periods": _periods(dataset),
        "newest_event": as_text(end_of(events.times)) if config.time_column else None,
        "simulated": dataset.traits.simulated,
    }
    report |= {name: join for name, join in joins.items() if join}
    if aside:
        report["events"]["served_only"] = len(aside["user"])
    return Prepared(dataset, report)


def _without_stray_times(tables: Tables) -> Columns:
    first, last = usual_range(tables.rows["time"])
    for rows in (tables.impressions, tables.rows):
        if not (is_usual := (rows["time"] >= first) & (rows["time"] <= last)).all():
            rows.update({name: column[is_usual] for name, column in rows.items()})
            if rows is tables.rows:
                tables.accounts.dropped[STRAY] = int((~is_usual).sum())
    return tables.rows


def _event_types(tables: Tables, rows: Columns, is_training: np.ndarray) -> dict[str, bool]:
    if not tables.event_types:
        return {}
    kinds = rows["kind"][is_training]
    counts, positives = np.bincount(kinds), np.bincount(kinds, rows["weight"][is_training] > 0)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return {tables.event_types[kind]: bool(2 * positives[kind] > counts[kind]) for kind in order}


def _periods(dataset: Dataset) -> dict[str, list[str]]:
    """The first and last time of each part, in UTC."""
    parts = list(Part)[: Part.END] if dataset.traits.timed else []
    times = {part.name.lower(): dataset.events.times[dataset.events_in(part)] for part in parts}
    return {name: [as_text(of.min()), as_text(of.max())] for name, of in times.items()}


def _in_scenario(config: DataConfig, tables: Tables) -> np.ndarray:
    if not tables.in_scenario.any():
        names = sorted(set(filter(None, tables.contexts[str(config.scenario_feature)])))
        hint = suggest(config.scenario, names[:30])
        raise DataError(f"data.scenario: the log has no {config.scenario!r}. {hint}")
    return tables.in_scenario


@dataclass
class _Joined:
    ids: list[str]
    table: Attributes
    trained: np.ndarray
    rows: np.ndarray
    """[ids] rows of the table, or -1."""

    def entities(
        self, specs: Mapping[str, Feature], buckets: int | None, encoder: TextEncoder
    ) -> Entities:
        columns = {name: align(self.table.features[name], self.rows) for name in specs}
        for name, spec in specs.items():
            if spec.encoder:
                columns[name] = encoder(spec.encoder, columns[name])
        features = fit_features(specs, columns, self.trained, min_count=2)
        unknown = np.full(len(self.ids), UNKNOWN, dtype=np.int32)
        entities = Entities(self.ids, unknown, features, buckets)
        if self.table.report:
            read = (self.table.features[name] for name in specs)
            cells = zip(self.table.ids, self.table.titles, *read, strict=True)
            digests = [zlib.crc32(repr(row).encode()) for row in cells]
            entities.digests = np.array([*digests, 0], dtype=np.uint32)[self.rows]
        return entities.enrolled(self.trained)

    def facets(self, config: DataConfig) -> Facets:
        described = np.flatnonzero(self.rows >= 0)
        facets = config.empty_facets()
        columns = {name: align(self.table.features[name], self.rows[described]) for name in facets}
        return facets.replacing(described, columns)

    def report(self) -> dict[str, int]:
        if not self.table.report:
            return {}
        return self.table.report | {"ids_with_no_row": int((self.rows < 0).sum())}


def _join(ids: list[str], table: Attributes, trained: np.ndarray, side: str) -> _Joined:
    positions = {id_: row for row, id_ in enumerate(table.ids)}
    rows = np.array([positions.get(id_, -1) for id_ in ids])
    described, total = int((rows[trained] >= 0).sum()), int(trained.sum())
    if table.report and described < FEW_DESCRIBED * total:
        logged = [ids[row] for row in np.flatnonzero(trained & (rows < 0))[:3]]
        advice = (
            f"its ids look like {table.ids[:3]}, and the log's like {logged}. "
            f"If its key is another column, set data.{side}s.id_column."
        )
        if not described:
            raise DataError(f"data.{side}s joins to nothing: {advice}")
        share = f"{described:,} of the {total:,} {side}s in training"
        logger.warning("data.%ss describes only %s: %s", side, share, advice)
    return _Joined(ids, table, trained, rows)


def _refuse_empty_parts(parts: np.ndarray, weights: np.ndarray) -> None:
    events, targets = (np.bincount(of, minlength=Part.END) for of in (parts, parts[weights > 0]))
    for part in list(Part)[: Part.END]:
        if not targets[part]:
            cause = (
                "none of its events is a positive that is new to its user and in the scenario. "
                "See data.positives and data.repeats"
                if events[part]
                else "the log is too small, or its times too alike, for this split. If the rows "
                "share one time, remove data.time_column, or set split.name to random"
            )
            raise DataError(
                f"The {part.name.lower()} split is empty: {cause}. "
                f"Events in train, validation and test: {events.tolist()}."
            )


def impressions_of(
    dataset: Dataset, rows: Columns, parts: np.ndarray, impressions: Columns
) -> Impressions | None:
    """`rows` and `parts` are the positives'. None if they are all that there is to know."""
    if not (len(impressions["user"]) or rows["figures"].size):
        return None
    users, items, times, contexts, figures = (
        np.concatenate([rows[name], impressions[name]])
        for name in ("user", "item", "time", "context", "figures")
    )
    clicked = np.append(dataset.events.is_positive, np.zeros(len(impressions["user"]), dtype=bool))
    parts = np.concatenate([parts, _parts_of(dataset, impressions)])
    every = Impressions(users, items, times, contexts, parts, clicked, figures)
    return every.where(parts != Part.END)


def _parts_of(dataset: Dataset, impressions: Columns) -> np.ndarray:
    parts = impressions["part"].copy()
    for part in (Part.VALIDATION, Part.TEST):
        is_late = impressions["time"] >= held_out_from(dataset, part)[impressions["user"]]
        parts[is_late & (parts < part)] = part
    if dataset.released is not None:
        first_part = dataset.released[impressions["item"]]
        is_early = parts < first_part
        parts[is_early] = Part.END if dataset.traits.cutoffs else first_part[is_early]
    return parts
