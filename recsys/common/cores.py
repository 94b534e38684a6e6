"""Spreading array work over the cores, with threads, as NumPy lets go of the interpreter's lock."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

from threadpoolctl import ThreadpoolController

MAX_THREADS = 8
"""More would mostly wait for the interpreter, and each holds a block in memory."""


def on_each_core[Block, Result](
    work: Callable[[Block], Result], blocks: Iterable[Block]
) -> Iterator[Result]:
    """Yield the result of each block in turn, with as many threads as matrix products may use."""
    pools, left = ThreadpoolController(), iter(blocks)
    blas, openmp = pools.select(user_api="blas"), pools.select(user_api="openmp")
    cores = max((pool["num_threads"] for pool in blas.info()), default=1)
    while wave := list(islice(left, min(cores, MAX_THREADS))):
        share = cores // len(wave)
        # The limit on BLAS holds for the whole process, and that on OpenMP for one thread.
        threads = ThreadPoolExecutor(len(wave), initializer=partial(openmp.limit, limits=share))
        with blas.limit(limits=share), threads:
            results = list(threads.map(work, wave))
        yield from results
