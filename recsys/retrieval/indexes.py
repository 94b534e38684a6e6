"""The `index` section. Every kind of index is built, tuned, stored and searched in one way."""

import sys
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from recsys.common.settings import AUTO, Auto, Count, Settings
from recsys.common.storage import read_json, write_json
from recsys.data.histories import Histories
from recsys.releases.patches import changed_rows
from recsys.sources.ranking import Ranking, rank_all

TUNING_K = 100
EXACT_UP_TO = 50_000
HNSW_UP_TO = 2_000_000
SCANNED_LIKE_A_GRAPH = 16_000
"""Scoring this many items in their clusters takes about as long as a search of a graph."""
MAX_DRIFT = 0.05
"""An item whose prior has moved by more, against the others', is searched outside the index."""


class Index(ABC):
    """Maximum inner product search over [items, d + 1] vectors."""

    effort: int = 1
    """How hard a search looks. More is slower and closer to exact."""
    is_remote: bool = False
    """Whether a search waits for another process."""

    def breadth(self, k: int) -> int:
        """The candidates that a graph search keeps. A short list gets as many as a tuned one."""
        return max(k, TUNING_K) + self.effort

    @abstractmethod
    def search(self, queries: np.ndarray, k: int) -> Ranking: ...

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write files whose names begin with `index.`."""


class Patched(Index):
    """An index of older vectors, and an exact search of those that are new or have moved far."""

    def __init__(self, index: Index, vectors: np.ndarray, changed: np.ndarray) -> None:
        self._index, self._changed, self._vectors = index, changed, vectors
        self.is_remote = index.is_remote
        self._fresh = Flat(vectors[changed])
        self._is_changed = np.bincount(changed, minlength=len(vectors)) > 0

    def search(self, queries: np.ndarray, k: int) -> Ranking:
        old = self._index.search(queries, 2 * k + min(2 * k, len(self._changed))).items
        scores = np.stack([self._vectors[row] @ q for row, q in zip(old, queries, strict=True)])
        scores[(old < 0) | self._is_changed[old]] = -np.inf
        if not len(self._changed):
            return Ranking(old, scores).best(k)
        new = self._fresh.search(queries, k)
        return Ranking.merge(
            [Ranking(old, scores), Ranking(self._changed[new.items], new.scores)], k
        )

    def save(self, folder: Path) -> None:
        self._index.save(folder)


def patched(index: Index | None, old: np.ndarray, new: np.ndarray) -> Index | None:
    """An index of the `new` vectors, from one of the `old`."""
    if index is None or new is old or np.array_equal(old, new):
        return index
    drift = new[: len(old), -1] - old[:, -1]
    far = np.flatnonzero(np.abs(drift - np.median(drift)) > MAX_DRIFT)
    return Patched(index, new, np.union1d(changed_rows(old[:, :-1], new[:, :-1]), far))


class IndexConfig(Settings):
    """The `index` section. A subclass builds and opens one kind of `Index`."""

    overlap: Annotated[float, Field(gt=0, le=1)] = 0.95
    """The share of the exact top k that the index must find, on validation queries."""
    k: Count = TUNING_K
    """The depth at which that overlap is measured."""
    effort: Auto[Count] = AUTO
    """Candidates or clusters that a search visits. `auto`: the fewest that reach the overlap."""

    efforts: ClassVar[tuple[int, ...]] = (1,)
    """What tuning tries, in order."""

    def suited_to(self, items: int) -> IndexConfig:
        return self

    def shortcut(self, items: int) -> tuple[IndexConfig, int] | None:
        """Return a faster kind to try first, and the most effort at which it is still that."""
        return None

    @abstractmethod
    def build(self, vectors: np.ndarray) -> Index: ...

    @abstractmethod
    def open(self, folder: Path, vectors: np.ndarray) -> Index: ...


def _ladder(first: int, last: int) -> tuple[int, ...]:
    steps = round(3 * np.log2(last / first)) + 1
    return tuple(np.unique(np.geomspace(first, last, steps).round().astype(int)).tolist())


class Faiss(IndexConfig):
    """An index that FAISS builds from a description."""

    def factory(self, items: int, width: int) -> str:
        """FAISS's description of the index."""
        return "Flat"

    def build(self, vectors: np.ndarray) -> Index:
        from recsys.retrieval.faiss_index import FaissIndex

        return FaissIndex.build(self.factory(*vectors.shape), vectors)

    def open(self, folder: Path, vectors: np.ndarray) -> Index:
        from recsys.retrieval.faiss_index import FaissIndex

        return FaissIndex.open(folder, vectors)


class Flat(Index):
    """Exact search with NumPy, which stores nothing beside the release's vectors."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors

    def search(self, queries: np.ndarray, k: int) -> Ranking:
        everything, nothing = np.ones(len(self._vectors), dtype=bool), Histories.empty(len(queries))
        return rank_all(lambda block: queries[block] @ self._vectors.T, everything, nothing, k)

    def save(self, folder: Path) -> None:
        """There is nothing to write."""


class Exact(Faiss):
    """Every item is scored. FAISS, which can clash with PyTorch on macOS, is only for a GPU."""

    def build(self, vectors: np.ndarray) -> Index:
        return Flat(vectors)

    def open(self, folder: Path, vectors: np.ndarray) -> Index:
        return super().build(vectors) if _wants_gpu(vectors) else Flat(vectors)


def _wants_gpu(vectors: np.ndarray) -> bool:
    if len(vectors) <= EXACT_UP_TO or sys.platform != "linux":
        return False
    from recsys.retrieval.faiss_index import has_gpu

    return has_gpu()


class Hnsw(Faiss):
    """A graph of near neighbours."""

    links: Annotated[Count, Field(ge=2)] = 24
    """Neighbours of a node."""

    efforts = _ladder(16, 4096)

    def factory(self, items: int, width: int) -> str:
        return f"HNSW{self.links},Flat"


class Ivf(Faiss):
    """Clusters of items, of which a search visits the nearest."""

    clusters: Auto[Count] = AUTO
    """`auto`: twice the square root of the number of items."""

    efforts = _ladder(1, 2048)

    def suited_to(self, items: int) -> IndexConfig:
        clusters = round(2 * items**0.5) if self.clusters == AUTO else self.clusters
        return self.model_copy(update={"clusters": min(clusters, max(1, items // 39))})

    def factory(self, items: int, width: int) -> str:
        return f"IVF{self.clusters},Flat"


def sub_quantisers(width: int) -> int:
    """Return about one for every 4 numbers, in a count that FAISS's GPU search takes.

    >>> sub_quantisers(129)
    40
    """
    counts = (4, 8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64, 96)
    return next((count for count in counts if 4 * count >= width), -(-width // 4))


class IvfPq(Ivf):
    """Clusters of compressed vectors."""

    def factory(self, items: int, width: int) -> str:
        # Tiny catalogues cannot train 8 bits.
        bits = int(np.clip(np.log2(items), 1, 8))
        return f"IVF{self.clusters},PQ{sub_quantisers(width)}x{bits}np"


class Automatic(Exact):
    """The kind that suits the size of the catalogue."""

    def suited_to(self, items: int) -> IndexConfig:
        chosen = Exact if items <= EXACT_UP_TO else Hnsw if items <= HNSW_UP_TO else Ivf
        return chosen(**self.model_dump()).suited_to(items)

    def shortcut(self, items: int) -> tuple[IndexConfig, int] | None:
        """Where the vectors form clear clusters, those beat a graph in search and in building."""
        if not isinstance(self.suited_to(items), Hnsw) or self.effort != AUTO:
            return None
        clustered: Any = Ivf(**self.model_dump()).suited_to(items)
        return clustered, SCANNED_LIKE_A_GRAPH * clustered.clusters // items


def save_index(config: IndexConfig, index: Index, folder: Path, **notes: Any) -> None:
    """Write an index, and its config with the tuned effort."""
    tuned = config.model_copy(update={"effort": index.effort})
    write_json(folder / "index.json", {"config": tuned.dump(), **notes})
    index.save(folder)


def stored_config(folder: Path) -> IndexConfig:
    """Return the config of the index in a folder."""
    return IndexConfig.parse(read_json(folder / "index.json")["config"], "index")


def serving_index(folder: Path, vectors: np.ndarray) -> Index | None:
    """None where the built-in scorer gives the same lists faster: exact search on a CPU."""
    if not (folder / "index.json").exists():
        return None
    if isinstance(stored_config(folder), Exact) and not _wants_gpu(vectors):
        return None
    return open_index(folder, vectors)


def open_index(folder: Path, vectors: np.ndarray) -> Index:
    """Open the index in a folder. `vectors` are those that it was built from."""
    config = stored_config(folder)
    index = config.open(folder, vectors)
    index.effort = config.effort
    return index
