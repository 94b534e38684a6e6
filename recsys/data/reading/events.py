"""Reading the log into the SQL table `events`, with a reason for every row that is dropped."""

from dataclasses import dataclass
from pathlib import Path

from recsys.common.errors import DataError
from recsys.data.dataset import Part
from recsys.data.histories import SECOND
from recsys.data.reading.attributes import feature_columns, feature_sql
from recsys.data.reading.conditions import parse_condition
from recsys.data.reading.declaration import DataConfig
from recsys.data.reading.sql import Database, literal
from recsys.data.reading.tables import Spellings, load_tables
from recsys.data.reading.values import Values, label_sql

MAX_ROWS = 2**31 - 1
NOT_POSITIVE = "not a positive"


@dataclass
class Accounts:
    """How many rows were read, and why each of the dropped ones was."""

    reasons: list[str]
    """`events.reason` is NULL for a kept row, or a position here."""
    rows_read: int
    dropped: dict[str, int]

    @property
    def rows_kept(self) -> int:
        return self.rows_read - sum(self.dropped.values())

    @property
    def is_impression(self) -> str:
        """SQL for a sound row that is no positive."""
        return f"reason = {self.reasons.index(NOT_POSITIVE)}"


def read_events(db: Database, config: DataConfig, root: Path, spellings: Spellings) -> Accounts:
    """Make the SQL table `events`, with a row for each of the log's, and count the dropped ones.

    Its columns are user, item, time, kind, is_positive, weight, part, reason, title, and a
    numbered context and figure for each context feature and engagement column.
    """
    given = {Part.TRAIN: config.interactions, Part.VALIDATION: config.validation}
    tables = {part: table for part, table in (given | {Part.TEST: config.test}).items() if table}
    title = None if config.items else config.title_column
    keys = [config.user_column, config.item_column]
    named = [config.time_column, config.weight_column, config.event_column, title]
    in_step = [*filter(None, named), *config.engagement]
    in_step += [parse_condition(text).column for text in config.filters + config.positives]
    columns = [*keys, *in_step, *feature_columns(config.context_features)]
    log = load_tables(db, "log", list(tables.values()), root, columns, ids=keys, in_step=in_step)

    no_user = _is_missing(log.cell(config.user_column), config.missing_user_ids)
    no_item = _is_missing(log.cell(config.item_column), config.missing_item_ids)
    values = Values(log, config, f"NOT {no_user} AND NOT {no_item}", spellings)
    faults = {"missing user": no_user, "missing item": no_item}
    for text in config.filters:
        faults[f"filter: {text}"] = f"NOT {values.condition(text)}"
        values.used += f" AND NOT {faults[f'filter: {text}']}"
    time = f"rowid * {SECOND}" if config.file_order_is_time else "0::BIGINT"
    if config.time_column:
        time = values.time(config.time_column)
    faults["missing time"] = "time IS NULL"
    kind = f"lower({values.id(config.event_column)})" if config.event_column else "NULL"
    faults["missing event type"] = "kind IS NULL" if config.event_column else "false"
    positive = " AND ".join(map(values.condition, config.positives)) or "true"
    faults[NOT_POSITIVE] = "false" if config.event_column else "NOT is_positive"
    specs = config.context_features.items()
    extras = [f"{feature_sql(values, *spec)} AS context{n}" for n, spec in enumerate(specs)]
    extras += [
        f"{values.number(name)}::FLOAT AS figure{n}" for n, name in enumerate(config.engagement)
    ]
    extras += [f"{log.cell(title)} AS title"] if title else []
    ids = f"{values.id(config.user_column)} AS user, {values.id(config.item_column)} AS item"
    values.used += f" AND {positive}"
    faults |= {"missing weight": "weight IS NULL", "zero weight": "is_positive AND weight = 0"}

    parts = [int(list(tables)[table]) for table in log.file_tables]
    reason = " ".join(f"WHEN {fault} THEN {code}" for code, fault in enumerate(faults.values()))
    db.run(
        f"CREATE OR REPLACE TABLE events AS SELECT {ids}, {time} AS time, "
        f"({kind})::VARCHAR AS kind, ({positive}) AS is_positive, "
        f"if(is_positive, {_weight_sql(values)}, 0)::FLOAT AS weight, "
        f"{parts}[file + 1]::TINYINT AS part, "
        f"(CASE {reason} END)::SMALLINT AS reason, {', '.join(extras)} FROM log; DROP TABLE log"
    )
    reasons = [*faults, "user has too few events", "item has too few events"]
    _keep_core(db, config, first_code=len(faults))
    counts = dict(db.run("SELECT reason, count(*) FROM events GROUP BY ALL"))
    dropped = {reason: counts[code] for code, reason in enumerate(reasons) if code in counts}
    accounts = Accounts(reasons, sum(counts.values()), dropped)
    if accounts.rows_read > MAX_ROWS:
        raise DataError(f"The log has {accounts.rows_read:,} rows; the limit is {MAX_ROWS:,}.")
    return accounts


def _is_missing(cell: str, placeholders: list[str]) -> str:
    if not placeholders:
        return f"({cell} IS NULL)"
    return f"({cell} IS NULL OR {label_sql(cell)} IN ({', '.join(map(literal, placeholders))}))"


def _weight_sql(values: Values) -> str:
    column, named = values.config.weight_column, values.config.weight_values
    if column is None:
        return "1"
    if not named:
        weight = values.number(column)
        values.refuse(column, f"{weight} < 0", "is a negative weight. Add a filter for such rows.")
        return weight
    return values.coded(column, named, "data.weight_values")


def _keep_core(db: Database, config: DataConfig, first_code: int) -> None:
    floors = {"user": config.min_user_events, "item": config.min_item_events}
    updates = [
        f"UPDATE events SET reason = {code} WHERE reason IS NULL AND {side} IN (SELECT {side} "
        f"FROM events WHERE reason IS NULL GROUP BY ALL HAVING count_if(is_positive) < {floor})"
        for code, (side, floor) in enumerate(floors.items(), start=first_code)
        if floor > 1
    ]
    while sum(db.value(update) for update in updates):
        pass
