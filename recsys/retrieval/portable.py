"""A release for other systems: the item vectors as Parquet, and the user tower as ONNX."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.common.errors import ConfigError
from recsys.common.paths import USER_TOWER
from recsys.common.storage import Columns, replacing
from recsys.data.queries import Queries
from recsys.models.onnx_encoder import with_id_vectors
from recsys.models.onnx_export import write_user_tower
from recsys.releases.files import load_release
from recsys.releases.release import Release


def write_portable(path: Path, folder: Path) -> Iterator[str]:
    """Write a release's item vectors and user tower into a folder, and say what was written."""
    release, tower = load_release(path), folder / USER_TOWER
    write_item_vectors(release, folder / "items.parquet")
    yield f"Wrote {folder / 'items.parquet'}"
    try:
        write_user_tower(release.model, tower)
        yield f"Wrote {tower}"
    except ConfigError as error:
        if tower.exists():
            raise ConfigError(f"{tower} is from an earlier export. {error}") from None
        yield f"Left out {tower}. {error}"


def write_item_vectors(release: Release, path: Path) -> None:
    """Write each item's id, availability and vector as Parquet."""
    vectors = release.item_vectors
    columns = {
        "item_id": release.data.items.ids,
        "available": release.data.recommendable(),
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
    }
    with replacing(path) as scratch:
        pq.write_table(pa.table(columns), scratch)


def onnx_inputs(release: Release, queries: Queries) -> Columns:
    """Return the inputs of the ONNX user tower for these queries."""
    encoder = release.encoder
    return with_id_vectors(encoder.inputs(queries, release.item_vectors), encoder.weights)
