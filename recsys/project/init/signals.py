"""Proposing which rows count, from the log's event types, flags and quantities."""

import re

from recsys.data.reading.conditions import quoted
from recsys.data.reading.reader import MAX_EVENT_TYPES
from recsys.project.init.draft import Proposal
from recsys.project.init.names import keys_of, spaced
from recsys.project.init.sample import Sample

_CLICKS = re.compile(r"(is)?click(ed)?|label")
_DISLIKES = re.compile(r"(is)?(disliked?|hated?|removed)")
_QUANTITIES = re.compile(r"(lineitem)?(quantity|qty)")
_RATINGS = re.compile(r"(book)?ratings?|overall|votes?")
_TYPES = re.compile(
    r"(event|action|behaviou?r|feedback|interaction|activity|reaction|engagement)(type|name|kind)?s?"
    r"|行为(类型)?|事件(类型)?"
)
_AGAINST = re.compile(
    r"\b(dis lik|un ?(lik|fav|follow|sav|subscrib|star|bookmark|pin|watch|wish|cart)|delet|"
    r"return|skip|hid(e|den)|hat(e|ed)\b|block|report|reject|dismiss|abandon|"
    r"muted?\b|down ?vot|(thumbs? ?|vote )down|not? (interest|lik|for)|negative|swipe left)"
    r"|dislik|remov|refund|cancel|不喜欢|取消|删除|退[货款]"
)
_SHOWN = re.compile(r"impression|\bexpos|^shown?$|item list$|list viewed|曝光")
_FOR = re.compile(
    r"view|click|cart|basket|purchas|\b(buy|bought|order|lik|fav|star|sav|shar|play|watch|read|pv)"
    r"|transaction|checkout|wish|bookmark|up ?vot|thumbs? ?up|点击|浏览|购买|收藏|加购"
)


def propose_signals(log: Sample, proposal: Proposal) -> None:
    """Propose `filters`, `positives` and `event_column`, each with its reason."""
    roles = [proposal.data.get(f"{role}_column") for role in ("user", "item", "time")]
    columns = [column for column in log.text.columns if column not in roles]

    def named(pattern: re.Pattern[str]) -> list[str]:
        return [column for column in columns if any(map(pattern.fullmatch, keys_of(column)))]

    def has_negatives(column: str) -> bool:
        negative = "'^[-−－(].*[^0.,)]|[0-9]-$'"
        return bool(log.value(f"bool_or(regexp_matches({log.cell(column)}, {negative}))"))

    for column in filter(has_negatives, named(_QUANTITIES)):
        proposal.offer("filters", [f"{quoted(column)} > 0"], "negative quantities are returns")
    positives = {}
    clicks = [column for column in named(_CLICKS) if _is_flag(log, column)]
    for column in clicks[:1]:
        positives[f"{quoted(column)} == 1"] = "other rows were shown and not chosen"
    for column in named(_DISLIKES):
        if _is_flag(log, column) and len(log.counts(column)) > 1:
            positives[f"{quoted(column)} != 1"] = f"{column} speaks against an item"
    for column in named(_RATINGS):
        if set(log.counts(column)) in ({"-1", "1"}, {"-1", "0", "1"}):
            positives[f"{quoted(column)} > 0"] = f"a {column} of -1 is a dislike"
    stated = [name for name in columns if name == proposal.data.get("event_column")]
    typed = stated or [name for name in (*named(_TYPES), *columns) if _holds_types(log, name)]
    if typed and (stated or "event_column" not in proposal.data):
        positives |= _propose_types(log, typed[0], proposal, has_impressions=bool(clicks))
    if positives:
        proposal.offer("positives", list(positives), "; ".join(positives.values()))
    if "positives" not in proposal.data:
        for column in dict.fromkeys([*named(_RATINGS), *named(_TYPES), *typed[:1]]):
            proposal.hints.append(
                f"Every row counts. To narrow that by {column}, set data.positives."
            )


def is_signal(column: str) -> bool:
    """Tell whether a column's name suggests that it says which rows count."""
    patterns = (_CLICKS, _DISLIKES, _QUANTITIES, _RATINGS, _TYPES)
    return any(pattern.fullmatch(key) for pattern in patterns for key in keys_of(column))


def _is_flag(log: Sample, column: str) -> bool:
    values = {value.lower() for value in log.counts(column)}
    return bool(values) and values <= {"0", "1", "true", "false", "yes", "no"}


def _holds_types(log: Sample, column: str) -> bool:
    if not 2 <= log.value(f"approx_count_distinct({log.cell(column)})") <= 2 * MAX_EVENT_TYPES:
        return False
    counts = log.counts(column)
    if not 2 <= len({value.lower() for value in counts}) <= MAX_EVENT_TYPES:
        return False
    if any(map(_TYPES.fullmatch, keys_of(column))):
        return not any(value[0] in "[{" for value in counts)
    # Under any other name, most of its values must be things that a user does.
    known = [
        value
        for value in counts
        if any(words.search(spaced(value)) for words in (_FOR, _AGAINST, _SHOWN))
        and len(value) < 30
        and value[0] not in "[{/"
    ]
    is_a_page = re.search(r"page|url|path|source|refer|screen|tab\b|title|categ", spaced(column))
    return len(known) >= max(2, 0.6 * len(counts)) and not is_a_page


def _propose_types(
    log: Sample, column: str, proposal: Proposal, has_impressions: bool
) -> dict[str, str]:
    """Offer `event_column`, and return the condition for its positives with the reason."""
    types = list(dict.fromkeys(value.lower() for value in log.counts(column)))
    words = {value.lower(): spaced(value) for value in log.counts(column)}
    against = [name for name in types if _AGAINST.search(words[name])]
    shown = [name for name in types if _SHOWN.search(words[name]) and name not in against]
    counted = [name for name in types if name not in against + shown]
    is_full = log.value(f"count({log.cell(column)})") > 0.95 * log.rows
    # With an event column, a row that is no positive is history. An impression should not be.
    if is_full and not (has_impressions or shown):
        proposal.offer("event_column", column, "every type is history; positives are predicted")
    if not counted or not any(re.search(r"[^\W\d]", name) for name in types):
        return {}
    left_out = ", ".join(against + shown)
    reason = (
        f"{left_out} is no sign of interest" if left_out else "take out any not to be predicted"
    )
    if is_full:
        return {f"{quoted(column)} in [{', '.join(map(quoted, counted))}]": reason}
    unwanted = ", ".join(map(quoted, against + shown))
    return {f"{quoted(column)} not in [{unwanted}]": reason} if unwanted else {}
