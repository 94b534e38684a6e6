"""FAISS indexes, searched on the GPU where FAISS has one and supports the kind."""

import logging
import math
import re
from functools import cache, cached_property
from pathlib import Path
from threading import Lock
from typing import Any, Self

import faiss
import numpy as np

from recsys.retrieval.indexes import TUNING_K, Index
from recsys.sources.ranking import Ranking

logger = logging.getLogger(__name__)
FILE = "index.faiss"
RESCORED = 4
"""A compressed index fetches this many times k candidates, which are then scored exactly."""
MAX_GPU_K = 2048
"""The most items, or clusters, that a search on a GPU takes."""
GPU_SCRATCH_BYTES = 2**27
GPU_LOCK = Lock()
"""Indexes share one GPU and its scratch memory, so they take turns."""


class FaissIndex(Index):
    """Any index that FAISS's factory can build."""

    def __init__(self, index: Any, vectors: np.ndarray) -> None:
        self._index, self._vectors = index, vectors

    @classmethod
    def build(cls, factory: str, vectors: np.ndarray) -> Self:
        # Built on the CPU, so that the stored index is the same wherever it was made.
        found = re.search(r"PQ(\d+)", factory)
        padded = _padded(vectors, 4 * int(found[1]) if found else 0)
        index: Any = faiss.index_factory(padded.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
        if isinstance(index, faiss.IndexIVFPQ):
            index.pq.cp.min_points_per_centroid = 1
        if isinstance(index, faiss.IndexIVF):
            index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 1, 64
        if isinstance(index, faiss.IndexHNSW):
            index.hnsw.efConstruction = 100
        index.train(padded)
        index.add(padded)
        return cls(index, vectors)

    @classmethod
    def open(cls, folder: Path, vectors: np.ndarray) -> Self:
        # The file is mapped into memory, so that workers share it.
        return cls(faiss.read_index(str(folder / FILE), faiss.IO_FLAG_MMAP_IFC), vectors)

    def save(self, folder: Path) -> None:
        faiss.write_index(self._index, str(folder / FILE))

    def search(self, queries: np.ndarray, k: int) -> Ranking:
        if not isinstance(self._index, faiss.IndexIVFPQ):
            return self._search(queries, k)
        items = self._search(_padded(queries, self._index.d), RESCORED * k).items
        scores = np.stack([self._vectors[row] @ q for row, q in zip(items, queries, strict=True)])
        return Ranking(items, np.where(items >= 0, scores, -np.inf)).best(k)

    def _search(self, queries: np.ndarray, k: int) -> Ranking:
        params: Any = None
        probes = 0
        if isinstance(self._index, faiss.IndexHNSW):
            params = faiss.SearchParametersHNSW()
            params.efSearch = self.breadth(k)
        elif isinstance(self._index, faiss.IndexIVF):
            params = faiss.SearchParametersIVF()
            # A search that is deeper than the tuned ones, as under a filter, needs more clusters.
            params.nprobe = probes = math.ceil(self.effort * max(1, k / (2 * TUNING_K)))
        if self._on_gpu is not None and max(k, probes) <= MAX_GPU_K:
            with GPU_LOCK:
                scores, items = self._on_gpu.search(queries, k, params=params)
        else:
            scores, items = self._index.search(queries, k, params=params)
        return Ranking(items, np.where(items >= 0, scores, -np.inf))

    @cached_property
    def _on_gpu(self) -> Any:
        if not has_gpu() or isinstance(self._index, faiss.IndexHNSW):
            return None
        try:
            with GPU_LOCK:
                return faiss.index_cpu_to_gpu(_gpu_resources(), 0, self._index)
        except RuntimeError as error:
            logger.warning("FAISS cannot put this index on the GPU, and uses the CPU: %s", error)
            return None


@cache
def _gpu_resources() -> Any:
    resources = faiss.StandardGpuResources()
    resources.setTempMemory(GPU_SCRATCH_BYTES)
    return resources


def has_gpu() -> bool:
    """Tell whether FAISS finds a GPU."""
    return bool(faiss.get_num_gpus())


def _padded(vectors: np.ndarray, width: int) -> np.ndarray:
    extra = width - vectors.shape[1]
    return np.pad(vectors, ((0, 0), (0, extra))) if extra > 0 else vectors
