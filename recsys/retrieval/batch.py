"""Answering many requests, as tables that are written while they come."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from recsys.retrieval.output import answers_table
from recsys.retrieval.requests import Request, parse_request
from recsys.retrieval.retriever import ITEMS_AT_ONCE, Retriever

logger = logging.getLogger(__name__)


def answer_all(retriever: Retriever, **options: Any) -> Iterator[Any]:
    """Yield tables for every stored user. `options` are fields of `Request`."""
    template = parse_request(**options)
    if template == Request(k=template.k):
        yield from retriever.recommend_all(template.k)
        _tell_popular(retriever.count_popular())
    else:
        ids = filter(None, retriever.data.users.ids)
        requests = (template.model_copy(update={"user_id": id_}) for id_ in ids)
        yield from answer(retriever, requests, template.k)


def answer_histories(retriever: Retriever, path: str, **options: Any) -> Iterator[Any]:
    """Yield tables for the users of a file of histories."""
    from recsys.data.reading.histories import read_histories

    given = read_histories(path, Path(), bool(retriever.data.traits.event_types)).items()
    requests = (parse_request(user_id=user, history=events, **options) for user, events in given)
    return answer(retriever, requests, options["k"])


def answer(retriever: Retriever, requests: Iterator[Request], k: int) -> Iterator[Any]:
    """Yield tables for these requests, and warn of popular lists and unknown items."""
    popular, unknown = 0, set()
    while block := list(islice(requests, max(1, ITEMS_AT_ONCE // k))):
        answers = retriever.recommend_many(block)
        popular += sum(found.source == "popular" for found in answers)
        unknown |= {item for found in answers for item in found.unknown_items}
        yield answers_table([request.user_id or "" for request in block], answers)
    _tell_popular(popular)
    if unknown:
        logger.warning("%d unknown items, such as %r, were left out.", len(unknown), min(unknown))


def _tell_popular(count: int) -> None:
    if count:
        logger.warning("Unknown users, or users with no history, got popular items: %d.", count)
