"""What a column's name suggests about its role."""

import re

from recsys.common.errors import DataError, suggest
from recsys.data.reading.cells import column_key

_FORMS = ("{}id", "{}key", "{}no", "{}number", "{}code", "{}uuid", "{}guid", "id{}")
_USERS = "user customer client member visitor account shopper buyer reviewer subscriber reader"
_ITEMS = "item product movie video article book song track sku stock listing content news game"


def _ids(nouns: str) -> set[str]:
    return {form.format(noun) for noun in nouns.split() for form in _FORMS}


SESSIONS = _ids("session visit gasession") | {"session", "usersession"}
NAMES = {
    "user": [
        {"userid", "uid", "用户id", "用户编号"},
        _ids(_USERS + " person profile patron listener viewer") | {"custid", "会员id", "客户id"},
        {*_USERS.split(), "username", "用户"},
        _ids("userpseudo pseudo anonymous distinct fullvisitor customerunique domainuser"),
        _ids("device cookie browser") | {"email", "customeremail", "useremail", "emailaddress"},
        SESSIONS,
    ],
    "item": [
        {"itemid", "iid", "商品id", "物品id", "商品编号"},
        _ids(_ITEMS + " business artist recipe") | {"sku", "asin", "isbn", "视频id"},
        {*_ITEMS.split(), "商品"} - {"stock", "content"},
        _ids("variant parent") | {"parentasin", "lineitemsku", "productsku", "itemsku", "aid"},
    ],
    "time": [
        {"timestamp", "ts", "timems", "timestampms", "unixtime", "eventtime", "时间戳"}
        | {"eventtimestamp", "eventts", "occurredat"},
        {"datetime", "createdat", "eventdate", "时间", "orderdate", "invoicedate"},
        {"time", "date", "日期"},
    ],
}
"""For each role, keys of column names, from the surest to the least sure."""
ALL_NAMES = {name for tiers in NAMES.values() for tier in tiers for name in tier}
_TITLES = ["title", "movietitle", "booktitle", "lineitemname", "name", "itemname", "productname"]
_TITLES += ["prodname", "标题", "商品名称", "description"]
_TIME_LIKE = re.compile(r"(date|time|stamp| at| on| dt| ts| utc|时间|日期)$|^(date|time)")
_DURATION = re.compile(r"\b((play|watch|stay|dwell|view|read) ?time|spent|duration)|zone")


def spaced(name: str) -> str:
    """Return a name as lower-case words: `unixReviewTime` gives `unix review time`."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r":(token|float)(_seq)?$", "", name))
    return re.sub(r"[\W_]+", " ", name).lower().strip()


def keys_of(column: str) -> list[str]:
    """Return the keys of a column's whole name, and of each tail of its dotted path."""
    parts = column.split(".")
    # `items.id` is an item's id.
    keys = [column_key("".join(parts[start:])) for start in range(len(parts))]
    return [*keys, column_key(parts[-2].removesuffix("s") + parts[-1])] if parts[1:] else keys


def looks_like_a_time(column: str) -> bool:
    """Tell whether a column's name suggests a moment, and not a duration."""
    name = spaced(column.rpartition(".")[2])
    return bool(_TIME_LIKE.search(name)) and not _DURATION.search(name)


def tier(role: str, column: str) -> int | None:
    """Return how surely a name suits a role, 0 being the surest, or None if it does not."""
    keys = set(keys_of(column))
    return next((rank for rank, names in enumerate(NAMES[role]) if names & keys), None)


def candidates(role: str, columns: list[str]) -> dict[str, int]:
    """Return the columns whose names suit a role, with their tiers, the surest first."""
    tiers = {column: rank for column in columns if (rank := tier(role, column)) is not None}
    return dict(sorted(tiers.items(), key=lambda pair: pair[1]))


def title_among(columns: list[str]) -> str | None:
    """Return the column that names an item for people, if there is one."""
    titled = (name for key in _TITLES for name in columns if column_key(name) == key)
    return next(titled, None)


def stated_column(given: str, columns: list[str], path: str) -> str:
    """Return the file's own spelling of a column that the user named."""
    named = [column for column in columns if column_key(column) == column_key(given)]
    if not named:
        raise DataError(f"{path} has no column '{given}'. {suggest(given, columns[:60])}")
    return given if given in named else named[0]


def undecided(role: str, options: list[str], path: str, why: str = "") -> DataError:
    """Return the error that asks for a role's column, with the reason if there is one."""
    headerless = (
        "If the file has no header, name its columns with "
        "--set 'data.interactions.columns=[user_id, item_id, ...]'. If each line is a user and "
        "then their items, pass --set data.interactions.format=sequences."
    )
    return DataError(
        f"Cannot tell which column of {path} is the {role}. Pass --{role}-column with one of: "
        f"{', '.join(options[:60])}. {why or headerless}"
    )
