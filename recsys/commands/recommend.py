"""`recsys recommend`."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from recsys.errors import QueryError
from recsys.retrieval.output import answers_table, write_tables
from recsys.retrieval.requests import Request, parse_request
from recsys.retrieval.retriever import ITEMS_AT_ONCE, Retriever

logger = logging.getLogger(__name__)


def recommend(
    user: str | None,
    everyone: bool,
    histories: str | None,
    similar_to: str | None,
    output: Path | None,
    release: Path,
    where: list[str],
    context: list[str],
    profile: list[str],
    **options: Any,
) -> None:
    retriever = Retriever.load(release)
    options["where"] = _by_feature(where)
    if similar_to is not None:
        del options["events"]
        answer = retriever.similar(similar_to, **options)
        write_tables([answers_table([similar_to], [answer])], output, key="similar_to")
        return
    for name, pairs in [("context", context), ("profile", profile)]:
        if pairs:
            options[name] = {key: "|".join(values) for key, values in _by_feature(pairs).items()}
    template = parse_request(user_id=user, **options)
    if everyone and template == Request(k=template.k):
        write_tables(retriever.recommend_all(template.k), output)
        _tell_popular(retriever.count_popular())
        return
    if histories is not None:
        from recsys.data.histories import read_histories

        given = read_histories(histories, Path()).items()
        requests = (parse_request(user_id=u, history=events, **options) for u, events in given)
    else:
        ids = filter(None, retriever.known.users.ids) if everyone else [template.user_id]
        requests = (template.model_copy(update={"user_id": id_}) for id_ in ids)
    write_tables(_answers(retriever, requests, template.k), output)


def _answers(retriever: Retriever, requests: Iterator[Request], k: int) -> Iterator[Any]:
    popular, unknown = 0, set()
    while block := list(islice(requests, max(1, ITEMS_AT_ONCE // k))):
        answers = retriever.recommend_many(block)
        popular += sum(answer.source == "popular" for answer in answers)
        unknown |= {item for answer in answers for item in answer.unknown_items}
        yield answers_table([request.user_id or "" for request in block], answers)
    _tell_popular(popular)
    if unknown:
        logger.warning("%d unknown items, such as %r, were left out.", len(unknown), min(unknown))


def _tell_popular(count: int) -> None:
    if count:
        logger.warning("Unknown users, or users with no history, got popular items: %d.", count)


def _by_feature(pairs: list[str]) -> dict[str, list[str]]:
    values = defaultdict(list)
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise QueryError(f"Write FEATURE=VALUE, not {pair!r}.")
        values[name].append(value)
    return dict(values)
