"""Batch jobs on several threads."""

import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from recsys.common.cores import on_each_core
from recsys.retrieval import batch
from recsys.retrieval.retriever import Retriever


def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_blocks_share_the_cores_and_come_back_in_order():
    together = threading.Barrier(3, timeout=30)

    def work(block):
        if block < 6:
            together.wait()
        return block, blas_threads()

    with threadpool_limits(3, "blas"):
        found = [(*result, blas_threads()) for result in on_each_core(work, range(7))]
    assert found == [*((block, 1, 3) for block in range(6)), (6, 3, 3)]


@pytest.mark.parametrize("rules", [{}, {"max_per": {"category": 2}, "new_items": 0.2}])
def test_threads_change_no_list(demo_release, rules, monkeypatch):
    monkeypatch.setattr(batch, "ITEMS_AT_ONCE", 1000)

    def lists(threads):
        with threadpool_limits(threads, "blas"):
            blocks = batch.answer_all(Retriever(demo_release[0]), k=5, **rules)
            return [(list(rows["user_id"]), list(rows["item_id"])) for rows in blocks]

    alone = lists(1)
    assert len(alone) > 4 and lists(2) == alone
