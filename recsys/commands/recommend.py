"""`recsys recommend`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from recsys.common.errors import QueryError
from recsys.retrieval import batch
from recsys.retrieval.output import answers_table, write_tables
from recsys.retrieval.requests import parse_request
from recsys.retrieval.retriever import Retriever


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
    if everyone:
        tables = batch.answer_all(retriever, **options)
    elif histories is not None:
        tables = batch.answer_histories(retriever, histories, **options)
    else:
        tables = batch.answer(
            retriever, iter([parse_request(user_id=user, **options)]), options["k"]
        )
    write_tables(tables, output)


def _by_feature(pairs: list[str]) -> dict[str, list[str]]:
    values = defaultdict(list)
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise QueryError(f"Write FEATURE=VALUE, not {pair!r}.")
        values[name].append(value)
    return dict(values)
