"""Telling from its name which column is the user, the item or the time."""

import re

from recsys.common.errors import DataError, suggest
from recsys.data.reading.cells import column_key

_FORMS = ("{}id", "{}key", "{}no", "{}number", "{}code", "{}uuid", "{}guid", "id{}")
_USERS = "user customer client member visitor account shopper buyer reviewer subscriber reader"
_ITEMS = "item product movie video article book song track sku stock listing content news game"


def _ids(nouns: str) -> set[str]:
    return {form.format(noun) for noun in nouns.split() for form in _FORMS}


NAMES = {
    "user": [
        {"userid", "uid", "用户id", "用户编号"},
        _ids(_USERS) | {"custid", "会员id", "客户id"},
        {*_USERS.split(), "username", "用户"},
        {"sessionid", "session"},
    ],
    "item": [
        {"itemid", "iid", "商品id", "物品id", "商品编号"},
        _ids(_ITEMS + " business artist recipe") | {"sku", "asin", "isbn", "视频id"},
        {*_ITEMS.split(), "商品"} - {"stock", "content"},
    ],
    "time": [
        {"timestamp", "ts", "timems", "timestampms", "unixtime", "eventtime", "时间戳"},
        {"datetime", "createdat", "eventdate", "时间"},
        {"time", "date", "日期"},
    ],
}
"""For each role, keys of column names, from the surest to the least sure."""
ALL_NAMES = {name for tiers in NAMES.values() for tier in tiers for name in tier}
_TIME_LIKE = re.compile(r"(date|time|timestamp|_at|_on|_dt|_ts|_utc|时间|日期)$|^(date|time)", re.I)
_DURATION = re.compile(r"play|watch|stay|dwell|view.?time|spent|duration|read.?time|zone", re.I)


def looks_like_a_time(column: str) -> bool:
    """Tell whether a column's name suggests a moment, and not a duration."""
    name = re.sub(r"(?<=[a-z])At$", "_at", column.split(":")[0].strip()).replace(" ", "_")
    return bool(_TIME_LIKE.search(name)) and not _DURATION.search(name)


def candidates(role: str, columns: list[str]) -> list[str]:
    """Return the columns whose names suit a role best."""
    for tier in NAMES[role]:
        if found := [column for column in columns if column_key(column) in tier]:
            return found
    return [column for column in columns if looks_like_a_time(column)] if role == "time" else []


def choose(role: str, columns: list[str], given: str | None, path: str) -> str:
    """The column for a role, or an error that lists the columns and names the flag."""
    if given is not None:
        named = [column for column in columns if column_key(column) == column_key(given)]
        if not named:
            raise DataError(f"{path} has no column '{given}'. {suggest(given, columns)}")
        return given if given in named else named[0]
    found = candidates(role, columns)
    if len(found) != 1:
        raise DataError(
            f"Cannot tell which column of {path} is the {role}. Pass --{role}-column with one of: "
            f"{', '.join(found or columns)}. If the file has no header, name its columns with "
            "--set 'data.interactions.columns=[user_id, item_id, ...]'."
        )
    return found[0]
