"""Proposing a feature's kind from a sample of its column, or the reason to leave it out."""

import re
from dataclasses import dataclass
from typing import Any

from recsys.common.labels import split_tags
from recsys.data.reading.cells import column_key
from recsys.data.reading.declaration import MISSING_VALUES
from recsys.data.transforms import words
from recsys.project.init.names import looks_like_a_time, spaced
from recsys.project.init.sample import Sample
from recsys.project.init.times import DAY_NUMBER, WRITTEN_DATE

_OUTCOME = re.compile(
    r"(^| )(rating|rated|score|star|like|click|view|play|watch|sale|sold|purchase|order|review|"
    r"vote|share|comment|download|popularity|ctr|revenue|spend|spent|ltv|churn|last|updated)(s|d|ed)?"
    r"( |$)|评分|销量|点赞|播放|点击"
)
_PERSONAL = re.compile(
    r"(^| )(e ?mail|phone|password|address|ssn|url|link|(first|full|user) ?name)( |$)"
)
_CODE = re.compile(
    r"(^| )(id|code|zip|type|category|class|status|occupation|onehot|group)( |\d|$)| no$"
)
_TAGS = re.compile(r"(^| )(tags?|genres?|keywords|categories|labels|interests|标签)$")
_DATED = re.compile(r"\b(date|listed|released?|launch(ed)?|published|created|added|joined|born)\b")
_SHORT_DATE = r"\d\d[-.]\d\d[-.]\d\d( .*)?"
_TEXT = re.compile(r"title|name|desc|text|summary|bio|abstract|标题|名称|描述|简介")


@dataclass
class Guess:
    """What `recsys init` makes of one column of a table."""

    feature: Any = None
    """As `params.yaml` has it: a kind, or a mapping. None if the column is left out."""
    reason: str = ""


def guess_kind(table: Sample, column: str, is_user: bool) -> Guess:
    """Guess a column's kind from its name and its cells."""
    absent = {value.lower() for value in MISSING_VALUES}
    cells = [cell for cell in table.cells(column) if cell.lower() not in absent]
    name = spaced(column)
    if _OUTCOME.search(name) and not _TEXT.search(name) and "type" not in name:
        return Guess(reason="it may count events, later ones included")
    if _PERSONAL.search(name) or (is_user and column_key(column) == "name"):
        return Guess(reason="it identifies, and does not describe")
    if len(distinct := set(cells)) < 2:
        return Guess(reason="it has one value at most")

    def share(pattern: str) -> float:
        return sum(bool(re.search(pattern, cell, re.IGNORECASE)) for cell in cells) / len(cells)

    if "." in column and len(cells) < 0.1 * table.rows:
        return Guess(reason="few rows have it")
    if share(r"""^\{\s*u?["'][^"']*["']\s*:"""):
        return Guess(reason="it holds objects, which are no labels")
    if share(r"^\[\s*\{") and not any(map(split_tags, cells)):
        return Guess(reason="it holds lists of objects that have no name")
    if column.endswith(":float_seq") or (
        share(r"^\[?\s*(-?[\d.]+(e[+-]?\d+)?[,;|\s]+){2,}-?[\d.]+(e[+-]?\d+)?\s*\]?$") > 0.9
        and share(r"\d\.\d") > 0.9
        and not looks_like_a_time(column)
    ):
        return Guess("vector")
    if column.endswith(":token_seq") and not _TEXT.search(name):
        return Guess({"kind": "tags", "separator": " "})
    if (
        _TAGS.search(name)
        or share(r"\w\|\w") > 0.1
        or (share(r"^\[.*\]$") > 0.9 or share(r"""^\[\s*(u?["'{\[].*|[\d\s,]*)\]$"""))
    ):
        return Guess("tags")
    is_numeric = share(r"^[-+(\s$€£¥]*[\d.,\s]+(e[+-]?\d+)?[\s$€£¥%)]*$") > 0.8
    is_dated = looks_like_a_time(column) or re.search(_DATED, name)
    if table.share(column, f"{WRITTEN_DATE}|{_SHORT_DATE}") > 0.8 or (
        is_dated and table.share(column, rf"\d{{8,}}(\.\d+)?|{DAY_NUMBER}") > 0.8
    ):
        return Guess("date")
    if (
        is_numeric
        and not _CODE.search(name)
        and not column.endswith(":token")
        and len(distinct) > 2
    ):
        return Guess("number")
    is_varied = len(distinct) > 0.5 * len(cells)
    is_wordy = (
        sum(len(words(cell)) for cell in cells) > 1.5 * len(cells)
        and share(r"[^\x00-\x7f]|\s") > 0.3
    )
    if not is_numeric and is_varied and (is_wordy or _TEXT.search(name)):
        return Guess("text")
    if len(distinct) > 0.9 * len(cells) and len(cells) > 20:
        return Guess(reason="nearly every row has its own value")
    return Guess("category")
