"""`recsys.fit`: from data frames to a Retriever, with no project."""

import html
import logging
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from recsys.common import paths
from recsys.common.errors import ConfigError, StorageError
from recsys.common.logs import quiet, shown
from recsys.common.storage import read_json
from recsys.config import Config
from recsys.data.reading.frames import frames_as_files
from recsys.project.create import create_project, refuse_taken, write_draft
from recsys.retrieval import batch
from recsys.retrieval.output import answer_rows, as_arrow
from recsys.retrieval.requests import parse_request
from recsys.retrieval.retriever import Retriever
from recsys.stages import STAGES
from recsys.training.distributed import needs_launch

logger = logging.getLogger(__name__)


def fit(
    events: Any, items: Any = None, users: Any = None, params: Mapping[str, Any] | None = None
) -> Fitted:
    """Train, measure and index, as `recsys init` and `dvc repro` would, and leave no file behind.

    Each table is a pandas, polars or Arrow frame, or a path. `params` holds keys of `params.yaml`,
    dotted or nested: `{"train.epochs": 3}` or `{"train": {"epochs": 3}}`.
    """
    frames, values = {"interactions": events, "items": items, "users": users}, _dotted(params or {})
    with frames_as_files(frames) as files, TemporaryDirectory() as scratch, shown():
        draft, located = Path(scratch), {f"data.{table}": path for table, path in files.items()}
        logger.info("\n".join(write_draft(draft, located | values, "recsys")))
        config = Config.load(draft).override({"tracking.mode": "disabled"}).check()
        if needs_launch(config.recipe.train):
            raise ConfigError("train.devices: training on several devices needs a project.")
        with quiet("recsys.stages.report"), quiet("recsys.updates.publishing"):
            for stage in STAGES:
                import_module(f"recsys.stages.{stage}").run(config)
        fitted = Fitted.load(draft)
        # A portable release reads its torch model only when asked, and the folder is about to go.
        _ = fitted.release.model
        fitted.metrics = read_json(draft / paths.METRICS)
        fitted.report = Report((draft / paths.REPORT).read_text(encoding="utf-8"))
        fitted._values, fitted._library = located | values, type(events).__module__.split(".")[0]
        fitted._files = {file.name: file.read_bytes() for file in fitted.release.folder.iterdir()}
        copied = [table for table in files if not isinstance(frames[table], str | Path)]
        fitted._tables = {table: Path(files[table]).read_bytes() for table in copied}
    return fitted


class Report(str):
    """The report's HTML, which a notebook shows as a page."""

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 50em; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self)}"></iframe>'


class Fitted(Retriever):
    """A Retriever from `recsys.fit`, with its measurements."""

    metrics: dict[str, Any]
    """What a project has in `reports/metrics.json`."""
    report: Report
    _values: dict[str, Any]
    _library: str
    _files: dict[str, bytes]
    _tables: dict[str, bytes]

    def recommend_frame(
        self, users: Iterable[Any] | None = None, k: int = 10, **options: Any
    ) -> Any:
        """Return `user_id, item_id, rank, score` for these users, or for all, with ids as text.

        The frame is of the same kind as the events. `options` are other fields of `Request`.
        """
        if users is None:
            blocks = batch.answer_all(self, k=k, **options)
        else:
            ids = users.to_pylist() if isinstance(users, pa.Array | pa.ChunkedArray) else users
            ids = [ids] if isinstance(ids, str) else ids
            requests = (parse_request(user_id=user, k=k, **options) for user in ids)
            blocks = batch.answer(self, ((each.user_id or "", each) for each in requests))
        table = pa.concat_tables([*map(as_arrow, blocks)] or [as_arrow(answer_rows([], []))])
        if self._library == "polars":
            return import_module("polars").from_arrow(table)
        return table.to_pandas() if self._library == "pandas" else table

    def save(self, folder: Path | str) -> None:
        """Write a release that `Retriever.load` and `recsys serve --release` open."""
        folder = Path(folder)
        if folder.exists() and any(folder.iterdir()):
            raise StorageError(f"{folder} is not empty. Nothing was changed.")
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self._files.items():
            (folder / name).write_bytes(content)

    def write_project(self, folder: Path | str) -> None:
        """Make a project, with the frames in its `data/`, whose `dvc repro` gives these lists."""
        names = {table: f"data/{table}.parquet" for table in self._tables}
        refuse_taken(Path(folder), *names.values())
        for table, name in names.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(self._tables[table])
        located = {f"data.{table}": str(Path(folder, name)) for table, name in names.items()}
        create_project(Path(folder), self._values | located)


def _dotted(params: Mapping[str, Any]) -> dict[str, Any]:
    """Only sections are opened, as a deeper key may be a column whose name holds a dot."""
    values: dict[str, Any] = {}
    for name, value in params.items():
        is_section = isinstance(value, Mapping) and "." not in name
        values |= {f"{name}.{k}": v for k, v in value.items()} if is_section else {name: value}
    return values
