"""Periods at the end of a log: a share of its events, a duration, or the time since a date."""

import re
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import BeforeValidator

from recsys.common.errors import ConfigError
from recsys.common.settings import AUTO
from recsys.data.histories import SECOND, Histories

UNITS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(UNITS)})")
SHARES = (0.1, 0.05, 0.02, 0.01)
"""What `auto` chooses from."""
MAX_TURNOVER = 0.03
"""The share of events that a period may lose to new items, beyond what the shortest one loses."""
MIN_EVENTS = 3000
"""`auto` does not shorten a period below this."""
STRAY = "time far outside the log's"
"""Why such a row is dropped."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _checked(value: Any) -> float | str:
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    if text == AUTO or DURATION.fullmatch(text):
        return text
    try:
        if re.match(r"\d{4}-\d\d-\d\d", text):
            return datetime.fromisoformat(text).isoformat()
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise ValueError(
        f"write a share such as 0.1, a date such as 2025-03-01, or a duration such as 7d "
        f"(in {', '.join(UNITS)}), not {value!r}."
    )


Period = Annotated[float | str, BeforeValidator(_checked)]


def as_text(nanoseconds: int) -> str:
    """Write a time in UTC, to the second.

    >>> as_text(86_400 * 10**9)
    '1970-01-02 00:00:00'
    """
    return str(np.datetime64(int(nanoseconds) // SECOND, "s")).replace("T", " ")


def start_of(period: str, end: int, time_zone: str | None) -> int:
    """Return when a period begins that is a date, or a duration up to the time `end`."""
    if time_zone is None:
        raise ConfigError(f"A split at {period} needs data.time_column. Give a share instead.")
    if duration := DURATION.fullmatch(period):
        return end - round(float(duration[1]) * UNITS[duration[2]]) * SECOND
    moment = datetime.fromisoformat(period)
    moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(time_zone))
    return (moment - EPOCH) // timedelta(microseconds=1) * 1000


def end_of(times: np.ndarray) -> int:
    """Return the last of these times, less any thin trail of stray dates after the log's end.

    The trail is the stretch, within the last 1% of the events, where they come at under 1% of
    their usual rate.

    >>> end_of(np.append(np.arange(1000), 10**6))
    999
    """
    edge = max(len(times) // 100, int(len(times) >= 20))
    ordered = np.partition(times, [edge, -1 - edge])
    first, tail = ordered[edge], np.sort(ordered[-1 - edge :])
    slowest = len(times) / max(float(tail[0]) - float(first), 1) / 100
    return int(tail[np.argmax(np.arange(len(tail)) - slowest * (tail - float(tail[0])))])


def turnover_share(events: Histories) -> float:
    """Return the longest of `SHARES` over which few events are of new items.

    It is measured before the last fifth of the events, which may be held out.
    """
    items = events.items[np.argsort(events.times, kind="stable")]
    arrivals = np.full(items.max() + 1, len(items))
    np.minimum.at(arrivals, items, np.arange(len(items)))

    def new_share(share: float) -> float:
        length, stop = round(share * len(items)), round(0.8 * len(items))
        starts = range(stop - length, len(items) // 2 - 1, -length)
        return float(np.mean([(arrivals[items[at : at + length]] >= at).mean() for at in starts]))

    for share, shorter in pairwise(SHARES):
        if shorter * len(items) < MIN_EVENTS or new_share(share) <= new_share(0.01) + MAX_TURNOVER:
            return share
    return SHARES[-1]


def usual_range(times: np.ndarray) -> tuple[int, int]:
    """Return the range outside which a time is taken for a mistake, such as 1970 or 2099.

    A log may begin thinly, so the range reaches further back than forward.
    """
    sample = times if len(times) < 2**22 else times[:: len(times) // 2**21]
    first, last = -end_of(-sample), end_of(sample)
    span = max(last - first, 86_400 * SECOND)
    return first - 3 * span, last + span // 2
