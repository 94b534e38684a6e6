"""The `data` section: where the tables are, and what their columns mean."""

import codecs
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from recsys.common.digests import json_digest
from recsys.common.errors import ConfigError
from recsys.common.settings import Count, NonNegative, Settings
from recsys.data.dataset import Dataset
from recsys.data.facets import FACET_KINDS, Facet, Facets
from recsys.data.features import Features
from recsys.data.reading.conditions import Condition
from recsys.data.transforms import TRANSFER, Kind

Format = Literal["csv", "parquet", "json", "xlsx", "tfrecord", "sequences"]
Quoting = Literal["doubled", "backslash", "none"]
MISSING_VALUES = ["NA", "N/A", "#N/A", "NaN", "NaT", "null", "None", "\\N"]


def _shorthand(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _codec(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is no encoding such as utf-8, cp1252 or shift_jis.") from None
    return codecs.lookup(name).name


class Table(Settings):
    """An input table. A bare path is short for `{path: ...}`."""

    path: str
    """A file, a folder of parts, or a glob."""
    format: Format | None = None
    """By default from the file's first bytes or its ending, and otherwise `csv` (any delimiter)."""
    delimiter: str | None = None
    """Needed only for one that is not a comma, semicolon, tab, bar, `::` or spaces."""
    quoting: Quoting | None = None
    """A quote in a quoted cell is `doubled` or follows a `backslash`. With `none`, all are text."""
    encoding: Annotated[str, AfterValidator(_codec)] | None = None
    """A text file's encoding, such as `cp1251`. By default it is detected."""
    fill_within: str | None = None
    """A column, such as an order's number, within whose groups blank cells are filled down."""
    columns: list[str] | None = None
    """Names for the columns of a file that has no header."""
    id_column: str | None = None
    """The key of an item or user table, if it is not named as in the log."""
    sheet: str | None = None
    """The sheet of a workbook that has several."""


class Feature(Settings):
    """An input of a tower. A bare kind is short for `{kind: ...}`."""

    kind: Kind
    """`category`, `tags`, `number`, `date`, `text` or `vector`."""
    column: str | None = None
    """By default the feature's own name."""
    separator: str | None = None
    """What divides tags. By default bars, commas and semicolons all do."""
    flags: list[str] = []
    """For tags that are stored as one 0/1 column each: those columns."""
    min_count: Count | None = None
    """Rarer values count as unknown. By default 2 for items and users, and 1 for context."""
    encoder: str | None = None
    """For text: a sentence-transformers model, used in place of learned word vectors."""


class Download(Settings):
    """The publisher's archive of a public data set."""

    url: str
    sha256: str
    folder: str
    """The folder in the archive that holds the tables."""


TableSpec = Annotated[Table, _shorthand("path")]
FeatureSpecs = dict[str, Annotated[Feature, _shorthand("kind")]]
Conditions = Annotated[
    list[Condition], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class Transfer(Protocol):
    """User vectors from another scenario."""

    ids: list[str]

    def joined_to(self, dataset: Dataset) -> tuple[Features, dict[str, int]]: ...


class DataConfig(Settings):
    """The `data` section."""

    interactions: TableSpec
    """The event log."""
    items: TableSpec | None = None
    """The catalogue: one row an item."""
    users: TableSpec | None = None
    """One row a user."""
    validation: TableSpec | None = None
    """Validation events, for the `given` split."""
    test: TableSpec | None = None
    """Test events, for the `given` split."""
    test_sees_validation: bool = True
    """Whether a user's validation events are in the history from which the test is predicted."""
    funnel: TableSpec | None = None
    """Items that were retrieved and dropped: the log's user, item and time columns, and a stage."""
    funnel_column: str = "dropped_by"
    """The column of `funnel` with the stage that dropped the item."""
    funnel_stages: dict[str, Literal["hard", "very_hard", "ignored"]] = {
        "pre_ranker": "hard",
        "ranker": "very_hard",
    }
    """The kind of negative that each of its values gives."""
    transfer: str | None = None
    """Another scenario's project or release. Its vector of each user joins the user features."""
    user_column: str = "user_id"
    """Column names match whatever their case and spacing. `a.b` is the field `b` within `a`."""
    item_column: str = "item_id"
    """The log's item id. If it is a list, or lies in one, each element is an event."""
    time_column: str | None = None
    """Unix time in seconds to nanoseconds, or a written date."""
    file_order_is_time: bool = False
    """With no time column: whether earlier rows happened earlier."""
    time_zone: str = "UTC"
    """For written dates that state none."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February. Needed only when no date in the column tells."""
    decimal_mark: Literal[".", ","] | None = None
    """Whether 1,234 is a little over one. Needed only when no number in the column tells."""
    missing_values: list[str] = MISSING_VALUES
    """Spellings of an absent number or date. They do not apply to ids."""
    missing_user_ids: list[str] = []
    """Placeholders in the log, such as `NULL`. Their rows are dropped as having no user."""
    missing_item_ids: list[str] = []
    """The same for items."""
    filters: Conditions = []
    """Rows that fail any of these are dropped, such as `Quantity > 0`."""
    positives: Conditions = []
    """A row is a positive if all of these hold. Only positives are predicted and count as seen."""
    event_column: str | None = None
    """The event's type. With it, rows that are no positives are history; without, impressions."""
    weight_column: str | None = None
    """Scales each event's share of the loss."""
    weight_values: dict[str, Annotated[float, Field(ge=0)]] = {}
    """The weight of each value, when that column holds event types."""
    min_user_events: Count = 1
    """k-core filtering: users with fewer positives are dropped, until none is left to drop."""
    min_item_events: Count = 1
    """The same for items."""
    repeats: bool = False
    """Whether an item that the user already has is a target, and may be recommended."""
    item_features: FeatureSpecs = {}
    """Columns of `items`, each with its kind."""
    item_filters: FeatureSpecs = {}
    """Columns of `items` for rules alone, such as `stock: number`. No model reads them."""
    user_features: FeatureSpecs = {}
    """Columns of `users`, each with its kind."""
    context_features: FeatureSpecs = {}
    """Columns of the log that are known when a request is made, such as the page."""
    scenario_feature: str | None = None
    """The context feature, of kind `category`, that names an event's scenario."""
    scenario: str | None = None
    """The scenario that is measured, and that a request is in unless it names another."""
    other_scenarios: NonNegative = 1.0
    """The loss weight of other scenarios' events. 1 trains jointly; at 0 they are only history."""
    engagement: list[str] = []
    """Numeric columns of the log, such as a click, a like or play time, for `model.engagement`."""
    title_column: str | None = None
    """The item names that reports show: a column of `items`, or of the log if there is none."""
    available_column: str | None = None
    """The column of `items` with the listing date. Otherwise the first row in the log counts."""
    id_buckets: Count | None = None
    """Hash user and item ids into at most this many embedding rows each."""
    folder: str | None = None
    """For a preset: its folder in `RECSYS_DATA_DIR`. The tables' paths are relative to it."""
    download: Download | None = None
    """For a preset: where to get that folder."""
    convert: Literal["citeulike", "amazon_cdr"] | None = None
    """For a preset whose files are no tables: the converter that makes tables of them."""
    simulate: int | None = Field(default=None, ge=0)
    """The seed of a simulated marketplace, whose files are then read as the tables."""

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        needs: list[tuple[str, Any, str, Any]] = [
            ("item_features", self.item_features, "items", self.items),
            ("item_filters", self.item_filters, "items", self.items),
            ("available_column", self.available_column, "items", self.items),
            ("user_features", self.user_features, "users", self.users),
            ("weight_values", self.weight_values, "weight_column", self.weight_column),
            ("funnel", self.funnel, "time_column", self.time_column),
            ("scenario", self.scenario, "scenario_feature", self.scenario_feature),
        ]
        for key, value, needed, given in needs:
            if value and not given:
                raise ValueError(f"data.{key} needs data.{needed}.")
        for name, spec in self.item_filters.items():
            if name in self.item_features:
                raise ValueError(f"'{name}' is in data.item_features, which rules can read too.")
            if spec.kind not in FACET_KINDS:
                raise ValueError(
                    f"data.item_filters.{name} must be one of {', '.join(FACET_KINDS)}."
                )
        named = self.context_features.get(self.scenario_feature or "")
        if self.scenario is not None and not (named and named.kind == "category"):
            raise ValueError("data.scenario_feature must be a category in data.context_features.")
        if self.other_scenarios != 1 and self.scenario is None:
            raise ValueError("data.other_scenarios needs data.scenario.")
        for name, spec in self.context_features.items():
            if spec.encoder:
                raise ValueError(
                    f"data.context_features.{name} cannot have an encoder, which only item and "
                    "user features take. Remove it to learn word vectors."
                )
        if self.transfer and TRANSFER in self.user_features:
            raise ValueError(f"data.transfer fills the user feature '{TRANSFER}'. Rename yours.")
        return self

    def open_transfer(self, project: Path) -> Transfer | None:
        """Open `transfer`. That takes a model, so `releases.transfer` overrides this method."""
        if self.transfer:
            raise ConfigError("data.transfer needs the `data` of a `recsys.config.Config`.")
        return None

    def outline(self) -> dict[str, Any]:
        """Return what the report says of this section, and digests that the gate compares."""
        log = {"interactions", "validation", "test", "folder", "simulate"}
        rules = {key for key in type(self).model_fields if key.startswith(("min_", "missing_"))}
        rules |= {"user_column", "item_column", "time_column", "event_column", "weight_column"}
        rules |= {"filters", "positives", "weight_values", "time_zone"}
        digests = {"log": log, "rules": rules, "catalogue": {"items"}}
        return {
            "log": Path(self.interactions.path).name,
            "positives_are": self.positives,
            "repeats": self.repeats,
            "declared": {
                key: json_digest(self.model_dump(include=of)) for key, of in digests.items()
            },
        }

    @property
    def item_columns(self) -> dict[str, Feature]:
        """What is read of each row of `items`."""
        return self.item_features | self.item_filters

    def empty_facets(self) -> Facets:
        """Return the attributes that rules can name, with no item's values."""
        kinds: dict[str, Any] = {name: spec.kind for name, spec in self.item_columns.items()}
        return Facets(
            {n: Facet(kind, self.time_zone) for n, kind in kinds.items() if kind in FACET_KINDS}
        )

    @property
    def tables(self) -> list[Table]:
        declared = [self.interactions, self.validation, self.test, self.items, self.users]
        return [table for table in [*declared, self.funnel] if table]
