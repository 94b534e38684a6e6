"""Answering many requests, as blocks of rows that are written while they come."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.cores import on_each_core
from recsys.common.errors import QueryError
from recsys.retrieval.output import Rows, answer_rows, ranked_rows
from recsys.retrieval.requests import Recommendation, Request, parse_request
from recsys.retrieval.retriever import Retriever
from recsys.retrieval.scorers import MODEL, POPULAR

logger = logging.getLogger(__name__)
ITEMS_AT_ONCE = 2**15
"""How many recommendations each of a batch job's threads holds in memory."""


def answer_all(retriever: Retriever, **options: Any) -> Iterator[Rows]:
    """Yield the rows of every stored user. `options` are fields of `Request`."""
    template = _template(options)
    if template == Request(k=template.k):
        return _plain_lists(retriever, min(template.k, len(retriever.data.items)))
    ids = filter(None, retriever.data.users.ids)
    return answer(retriever, ((id_, template.model_copy(update={"user_id": id_})) for id_ in ids))


def answer_histories(
    retriever: Retriever, path: str, question: str = MODEL, **options: Any
) -> Iterator[Rows]:
    """Yield the rows of the users, or for `together` the baskets, of a file of histories."""
    from recsys.data.reading.histories import read_histories

    template = _template(options)
    column = "user_id" if question == MODEL else "basket_id"
    given = read_histories(path, Path(), bool(retriever.data.traits.event_types), column).items()
    if question != MODEL:
        return answer(retriever, ((key, template.about(items)) for key, items in given), question)
    requests = (
        (user, parse_request(user_id=user, history=events, **options)) for user, events in given
    )
    return answer(retriever, requests)


def answer(
    retriever: Retriever, requests: Iterable[tuple[str, Request]], question: str = MODEL
) -> Iterator[Rows]:
    """Yield the rows of these keys and requests."""
    left = iter(requests)

    def answered(block: list[tuple[str, Request]]) -> tuple[Sequence[str], list[Recommendation]]:
        keys, asked = zip(*block, strict=True)
        return keys, retriever.recommend_many(asked, question)

    blocks = ([first, *islice(left, ITEMS_AT_ONCE // first[1].k)] for first in left)
    return reported(on_each_core(answered, blocks))


def reported(blocks: Iterable[tuple[Sequence[str], list[Recommendation]]]) -> Iterator[Rows]:
    """Yield the rows of keys and answers, and then warn of what the release did not know."""
    popular, items, values = 0, set(), set()
    for keys, answers in blocks:
        popular += sum(found.source == POPULAR for found in answers)
        items |= {item for found in answers for item in found.unknown_items}
        values |= {(name, v) for name, of in answers[0].unknown_values.items() for v in of}
        yield answer_rows(keys, answers)
    _tell_popular(popular)
    if items:
        logger.warning("%d unknown items, such as %r, were left out.", len(items), min(items))
    for name, value in sorted(values):
        logger.warning("No item has the %s %r.", name, value)


def _template(options: dict[str, Any]) -> Request:
    if options.get("cursor") is not None:
        raise QueryError("A cursor belongs to one list. For more items for everyone, raise k.")
    return parse_request(**options)


def _plain_lists(retriever: Retriever, k: int) -> Iterator[Rows]:
    """Stored users need no request each, which would cost as much as ranking for them."""
    data, popular = retriever.data, 0
    users = np.flatnonzero([bool(id_) for id_ in data.users.ids])
    items = np.array(data.items.ids, object)

    def ranked(block: np.ndarray) -> tuple[Rows, int]:
        """The users' rows, and how many of the users got popular items."""
        queries = data.queries(block)
        ranking = retriever.rank(queries, k)
        found, ids = ranking.items >= 0, [data.users.ids[user] for user in block.tolist()]
        rows = ranked_rows(
            ids, found.sum(axis=1), items[ranking.items[found]], ranking.scores[found]
        )
        return rows, int((retriever.scorers.answerers(queries) == POPULAR).sum())

    blocks = np.array_split(users, min(-(-len(users) * k // ITEMS_AT_ONCE), len(users)) or 1)
    for rows, count in on_each_core(ranked, blocks):
        popular += count
        yield rows
    _tell_popular(popular)


def _tell_popular(count: int) -> None:
    if count:
        logger.warning("Unknown users, or users with no history, got popular items: %d.", count)
