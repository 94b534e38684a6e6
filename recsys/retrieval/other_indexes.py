"""Indexes from the optional `hnswlib` and `milvus` extras."""

import hashlib
import os
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from recsys.common.errors import ConfigError, IndexUnavailable
from recsys.common.settings import Count
from recsys.retrieval.indexes import Hnsw, Index, IndexConfig
from recsys.sources.ranking import Ranking

MILVUS_ROWS_AT_ONCE = 4096
MILVUS_QUERIES_AT_ONCE = 256
MILVUS_SECONDS, MILVUS_BUILD_SECONDS = 10, 3600


class Hnswlib(IndexConfig):
    """A graph of near neighbours, built by hnswlib."""

    links: Annotated[Count, Field(ge=2)] = 24
    """Neighbours of a node."""

    efforts = Hnsw.efforts

    def build(self, vectors: np.ndarray) -> Index:
        graph = _require("hnswlib", "hnswlib").Index("ip", vectors.shape[1])
        graph.init_index(len(vectors), M=self.links, ef_construction=100, random_seed=0)
        # With more threads, the graph differs from run to run.
        graph.add_items(vectors, num_threads=1)
        return HnswlibIndex(graph)

    def open(self, folder: Path, vectors: np.ndarray) -> Index:
        graph = _require("hnswlib", "hnswlib").Index("ip", vectors.shape[1])
        graph.load_index(str(folder / "index.hnswlib"))
        return HnswlibIndex(graph)


class HnswlibIndex(Index):
    """An open hnswlib graph."""

    def __init__(self, graph: Any) -> None:
        self._graph, self._lock = graph, Lock()

    def save(self, folder: Path) -> None:
        self._graph.set_ef(1)
        self._graph.save_index(str(folder / "index.hnswlib"))

    def search(self, queries: np.ndarray, k: int) -> Ranking:
        depth = min(k, self._graph.element_count)
        while True:
            try:
                # The breadth is the graph's own, and so is shared by all threads.
                with self._lock:
                    self._graph.set_ef(self.breadth(k))
                    items, distances = self._graph.knn_query(queries, depth)
                return Ranking(items.astype(np.int64), 1 - distances).best(k)
            except RuntimeError:
                # It refuses to return fewer than it is asked for, as when nodes are out of reach.
                if not (depth := depth // 2):
                    raise


class Milvus(IndexConfig):
    """A collection in Milvus, or in Milvus Lite."""

    uri: str | None = Field(default=None, pattern=r"^https?://[^@]+$")
    """A cluster's address. Its token goes in `MILVUS_TOKEN`. By default Milvus Lite runs."""

    efforts = Hnsw.efforts

    def build(self, vectors: np.ndarray) -> Index:
        milvus = _require("pymilvus", "milvus" if self.uri else "milvus-lite")
        if not self.uri:
            _require("milvus_lite", "milvus-lite")
        try:
            return MilvusIndex(milvus, self.uri, vectors)
        except milvus.MilvusException as error:
            raise IndexUnavailable(f"Milvus failed: {error.message}") from None

    def open(self, folder: Path, vectors: np.ndarray) -> Index:
        return self.build(vectors)


class MilvusIndex(Index):
    """A collection is named by its vectors, so releases never mix, and a lost one is refilled."""

    is_remote = True

    def __init__(self, milvus: Any, uri: str | None, vectors: np.ndarray) -> None:
        self._scratch = None if uri else TemporaryDirectory(ignore_cleanup_errors=True)
        uri = f"{self._scratch.name}/items.db" if self._scratch else uri
        token, self._failure = os.environ.get("MILVUS_TOKEN", ""), milvus.MilvusException
        self._client = client = milvus.MilvusClient(uri, token=token, timeout=MILVUS_SECONDS)
        self._name = name = f"recsys_{hashlib.sha256(vectors.tobytes()).hexdigest()[:16]}"
        patient = {"timeout": MILVUS_BUILD_SECONDS}
        if not client.has_collection(name, timeout=MILVUS_SECONDS):
            schema = client.create_schema()
            schema.add_field("id", milvus.DataType.INT64, is_primary=True)
            schema.add_field("vector", milvus.DataType.FLOAT_VECTOR, dim=vectors.shape[1])
            index = client.prepare_index_params()
            index.add_index(
                "vector", "HNSW", metric_type="IP", params={"M": 24, "efConstruction": 100}
            )
            client.create_collection(
                name, schema=schema, index_params=index, consistency_level="Bounded", **patient
            )
        client.load_collection(name, **patient)
        counted = client.query(
            name, output_fields=["count(*)"], consistency_level="Strong", **patient
        )
        if counted[0]["count(*)"] < len(vectors):
            for start in range(0, len(vectors), MILVUS_ROWS_AT_ONCE):
                block = enumerate(vectors[start : start + MILVUS_ROWS_AT_ONCE].tolist(), start)
                client.upsert(
                    name, [{"id": item, "vector": vector} for item, vector in block], **patient
                )
            client.flush(name, **patient)
        # Until its graph is built, a segment is searched exactly, and tuning would be misled.
        deadline = time.monotonic() + MILVUS_BUILD_SECONDS
        while client.describe_index(name, "vector", **patient).get("pending_index_rows"):
            if time.monotonic() > deadline:
                raise IndexUnavailable("Milvus has not built its index within an hour.")
            time.sleep(1)
        if not self._scratch:
            # Milvus Lite has nothing to refresh, and never reports that it is done.
            client.refresh_load(name, **patient)

    def save(self, folder: Path) -> None:
        """Milvus holds the index."""

    def search(self, queries: np.ndarray, k: int) -> Ranking:
        shape = (len(queries), k)
        ranking = Ranking(np.full(shape, -1), np.full(shape, -np.inf, dtype=np.float32))
        options = {"metric_type": "IP", "params": {"ef": self.breadth(k)}}
        for start in range(0, len(queries), MILVUS_QUERIES_AT_ONCE):
            block = queries[start : start + MILVUS_QUERIES_AT_ONCE].tolist()
            try:
                found = self._client.search(
                    self._name, block, limit=k, search_params=options, timeout=MILVUS_SECONDS
                )
            except self._failure as error:
                raise IndexUnavailable(f"Milvus failed: {error.message}") from None
            for row, hits in enumerate(found, start):
                ranking.items[row, : len(hits)] = [hit["id"] for hit in hits]
                ranking.scores[row, : len(hits)] = [hit["distance"] for hit in hits]
        return ranking


def _require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ConfigError(
            f"This index needs recsys's `{extra}` extra, which installs {module}."
        ) from None
