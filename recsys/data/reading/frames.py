"""Data frames as tables, which the reader then takes like any other file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.common.errors import DataError, RecsysError


@contextmanager
def frames_as_files(frames: Mapping[str, Any]) -> Iterator[dict[str, str]]:
    """Yield, under each frame's key, the path of a Parquet copy that lasts as long as the block.

    A frame is a pandas, polars or Arrow table, or anything else that `pyarrow.table` takes. A path
    is passed on as an absolute one, and None is left out. An error that is raised in the block
    names the frame, and not its copy.
    """
    with TemporaryDirectory(prefix="recsys-") as folder:
        paths, copies = {}, {}
        for key, frame in frames.items():
            if isinstance(frame, str | os.PathLike):
                paths[key] = os.path.abspath(os.path.expanduser(frame))
            elif frame is not None:
                paths[key] = copies[key] = str(write_frame(frame, Path(folder, f"{key}.parquet")))
        try:
            yield paths
        except RecsysError as error:
            message = str(error)
            for key, path in copies.items():
                message = message.replace(path, f"the {key} frame")
            error.args = (message,)
            raise


def write_frame(frame: Any, path: Path) -> Path:
    """Save a frame as a Parquet file, and return its path."""
    try:
        table = _as_arrow(frame)
        names = table.column_names
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"it has two columns named '{repeated[0]}'")
        pq.write_table(table, path)
    except (pa.ArrowException, TypeError, ValueError) as error:
        kind = type(frame).__name__
        raise DataError(
            f"Cannot read the {kind} given as {path.stem} as a table: {error}"
        ) from None
    return path


def _as_arrow(frame: Any) -> pa.Table:
    if not hasattr(frame, "iloc") or not hasattr(frame, "columns"):
        return pa.table(frame.collect() if type(frame).__name__ == "LazyFrame" else frame)
    # A named index, as `set_index` and `groupby` leave, is a column. Row numbers are not.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    columns = [_pandas_column(column) for _, column in frame.items()]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _pandas_column(column: Any) -> Any:
    """Arrow refuses mixed types, such as the ids 71053 and '85123A'. A file holds them as text."""
    try:
        array = pa.array(column, from_pandas=True)
        if not isinstance(array.type, pa.ExtensionType):
            return array
    except pa.ArrowException, OverflowError:
        pass
    return pa.array([*map(str, column)], pa.string(), mask=column.isna().to_numpy())
