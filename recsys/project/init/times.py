"""Choosing the column that tells when an event happened."""

import re

from recsys.data.reading.times import CLOCK
from recsys.project.init.draft import Proposal
from recsys.project.init.names import looks_like_a_time, spaced, tier, undecided
from recsys.project.init.sample import Sample

WRITTEN_DATE = (
    r"(\pL{3,9},? )?(\d{4}[-/.年]\w{1,3}[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|"
    r"\d\d?(st|nd|rd|th)?[-/ ]\pL{3,9}[-/, ]+\d{2,4}|"
    r"\pL{3,9} \d\d?(st|nd|rd|th)?,? \d{4})([ T日,].*)?"
)
UNIX_TIME = r"([6-9]\d{8}|[12]\d{9})(\d{3}){0,3}([.,]\d+)?"
COMPACT_DATE = r"(19|20)\d\d(0\d|1[012])[0-3]\d(\d{6}|\.0)?"
DAY_NUMBER = r"[2-5]\d{4}([.,]\d+)?"
_OTHER_MOMENT = re.compile(
    r"\b(ship|deliver|cancel|refund|return|fulfil|paid|approv|updat|modif|receiv|sent|load|ingest|"
    r"export|expir|due|end|estimat|birth|dob|sign ?up|regist|join|releas|publish|upload|listed|"
    r"first|last|previous|original|server)"
)
_OF_AN_EVENT = re.compile(
    r"timestamp|event|order|invoice|purchase|transaction|^ts$|^(date ?)?time$"
)


def propose_time(log: Sample, proposal: Proposal) -> None:
    """Propose `time_column`, or say that the log has none. Raise to ask if two suit equally."""
    user, item = proposal.data["user_column"], proposal.data["item_column"]
    ranks = {}
    for column in log.text.columns:
        if column in (user, item) or not (rank := _rank(log, column)):
            continue
        if cause := _why_no_event_time(log, column, user, item):
            proposal.hints.append(f"{column} is not taken as the time, since {cause}.")
        else:
            ranks[column] = rank
    best = [column for column, rank in ranks.items() if rank == max(ranks.values())]
    if any(log.value(f"bool_or({log.cell(best[0])} != {log.cell(each)})") for each in best[1:]):
        path = proposal.table("interactions").path
        raise undecided("time", best, path, "Each could be when the event happened.")
    if best:
        others = ", ".join(column for column in ranks if column != best[0])
        proposal.offer("time_column", best[0], others and f"rather than {others}")
    elif "file_order_is_time" not in proposal.data:
        reason = "no time column was found; set this if earlier rows happened earlier"
        proposal.offer("file_order_is_time", False, reason)
        proposal.hints.append("If the log has a time column, set data.time_column.")


def _rank(log: Sample, column: str) -> tuple[float, ...] | None:
    """Higher is better. None for a column that is no time by name or by value."""
    named, name = tier("time", column), spaced(column)
    is_timely = named is not None or looks_like_a_time(column)
    may_be_one = is_timely or re.search(r"time|date|\b(dat|day|when|ts|dt|created|t)\b", name)
    first = log.cells(column, 20)
    if not first or not (may_be_one or any(re.search(r"\d\D.*\d", cell) for cell in first)):
        return None
    # A bare number may be an id or a price, so it needs a name that speaks for it.
    is_unix = may_be_one and log.share(column, UNIX_TIME) > 0.9
    is_day = "date" in name and log.share(column, DAY_NUMBER) > 0.9
    is_compact = may_be_one and log.share(column, COMPACT_DATE) > 0.9
    is_moment = is_unix or is_day or is_compact or log.share(column, WRITTEN_DATE) > 0.9
    is_number = log.share(column, r"-?[\d.,]+") > 0.9
    # What is named as a time but unreadable is chosen, so that the reader says what is wrong.
    has_digits = log.share(column, r".*\d.*") > 0.5
    if not (is_moment or named is not None or (is_timely and has_digits and not is_number)):
        return None
    cell = log.cell(column)
    if is_unix:
        has_clock = log.value(f"bool_or(TRY_CAST({cell}[:10] AS DOUBLE) % 86400 != 0)")
    else:
        midnight = r"[ T]00:00(:00)?"
        has_clock = log.share(column, r".*\d:\d\d.*|\d{14}|\d{5}[.,]\d*[1-9]\d*") > log.share(
            column, f".*{midnight}.*"
        )
    return (
        log.value(f"count({cell})") >= 0.5 * log.rows,
        log.share(column, CLOCK) < 0.5,
        not _OTHER_MOMENT.search(name),
        bool(is_moment) or named == 0,
        bool(has_clock) or (named == 0 and not is_moment),
        -(named if named is not None else 3 if is_timely else 4),
        bool(is_unix),
        -column.count("."),
    )


def _why_no_event_time(log: Sample, column: str, user: str, item: str) -> str | None:
    cell, name = log.cell(column), spaced(column)
    if log.value(f"min({cell}) = max({cell})"):
        # The first rows of a long log may all be of one day.
        is_first_day = not log.is_whole and not _OTHER_MOMENT.search(name)
        return None if is_first_day else "every row has the same value"
    if _OTHER_MOMENT.search(name) and log.value(f"count({cell})") < 0.5 * log.rows:
        return "it is mostly empty"
    if log.is_fixed_by(column, item, user):
        return "it is the same in all the rows of an item"
    # A user who is a session or an order has one date, which is still the event's.
    is_an_events = _OF_AN_EVENT.search(name) and not _OTHER_MOMENT.search(name)
    if not is_an_events and log.is_fixed_by(column, user, item):
        return "it is the same in all the rows of a user"
    return None
