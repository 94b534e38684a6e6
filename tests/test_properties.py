"""Seeded property tests, each against a plain Python reference."""

import operator
from collections import Counter
from itertools import chain, pairwise

import numpy as np
import pytest
from helpers import write_rows
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.common.storage import load_tree, save_tree
from recsys.data import splits
from recsys.data.dataset import Part
from recsys.data.histories import Histories, first_occurrences
from recsys.data.ragged import Timeline, offsets_of, owners_of, points_in_ranges, ranges
from recsys.data.reading.conditions import parse_condition
from recsys.data.reading.declaration import DataConfig
from recsys.data.reading.reader import read_tables

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
few = settings(seeded, max_examples=15)
small = st.integers(0, 9)
spans = st.lists(st.tuples(small, small).map(sorted), max_size=8)
event_lists = st.lists(st.tuples(small, small, small), max_size=6)
words = st.text("abcxyzé商 _-", min_size=1, max_size=6).map(str.strip).filter(bool)


def histories_of(lists):
    items, times, marks = np.array([*chain(*lists)], dtype=int).reshape(-1, 3).T
    offsets = offsets_of(np.array([len(events) for events in lists], dtype=int))
    return Histories(offsets, items, {"times": times, "marks": marks})


def lists_of(histories):
    events = [*zip(histories.items, histories.times, histories.columns["marks"], strict=True)]
    return [events[start:stop] for start, stop in pairwise(histories.offsets)]


@seeded
@given(spans, st.lists(small).map(sorted))
def test_ragged_arithmetic(pairs, points):
    starts, stops = np.array(pairs, dtype=int).reshape(-1, 2).T
    expected = [(row, n) for row, pair in enumerate(pairs) for n in range(*pair)]
    assert [*zip(owners_of(stops - starts), ranges(starts, stops), strict=True)] == expected
    inside = [(r, n) for r, (a, b) in enumerate(pairs) for n, p in enumerate(points) if a <= p < b]
    found = points_in_ranges(np.array(points, dtype=int), starts, stops)
    assert [*zip(*found, strict=True)] == inside


@seeded
@given(st.lists(st.tuples(small, small), min_size=1).map(sorted), small, small)
def test_a_timeline_finds_the_strictly_earlier_rows(rows, owner, time):
    found = Timeline(*np.array(rows).T).before(np.array([owner]), np.array([time]))
    assert found.tolist() == [sum(row < (owner, time) for row in rows)]


@seeded
@given(st.lists(st.tuples(event_lists, event_lists, st.booleans()), min_size=1), small)
def test_histories_carry_every_column_as_lists_would(triples, count):
    first, second, chosen = zip(*triples, strict=True)
    ours, rows = histories_of(first), np.flatnonzero(chosen)
    assert lists_of(ours.take(rows[::-1])) == [first[row] for row in rows[::-1]]
    assert lists_of(ours.last(count)) == [own[max(len(own) - count, 0) :] for own in first]
    assert lists_of(ours.where(ours.items < count)) == [
        [event for event in own if event[0] < count] for own in first
    ]
    assert lists_of(ours.followed_by(histories_of(second))) == [a + b for a, b, _ in triples]
    replaced = ours.replacing(rows, histories_of(second).take(rows))
    assert lists_of(replaced) == [b if is_chosen else a for a, b, is_chosen in triples]
    assert first_occurrences(ours).tolist() == [
        item not in [event[0] for event in own[:place]]
        for own in first
        for place, (item, _, _) in enumerate(own)
    ]


def test_a_new_column_is_stored(tmp_path):
    lists = [[(1, 2, 3)], [], [(4, 5, 6)]]
    save_tree(histories_of(lists), tmp_path, "events")
    assert lists_of(load_tree(Histories, tmp_path, "events")) == lists


@seeded
@given(words, st.lists(words, min_size=1, max_size=3), st.booleans())
def test_a_condition_reads_back_as_it_was_written(column, values, negated):
    found = parse_condition(f"{column} {'not ' * negated}in [{', '.join(values)}]")
    assert (found.column, found.values, found.negated) == (column, values, negated)


SIGNS = {"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
ids = st.text("ab7é商,; \"'", min_size=1, max_size=4).map(lambda text: f"x{text}y")


@few
@given(
    rows=st.lists(st.tuples(ids, ids, st.integers(10**9, 2 * 10**9), small), min_size=1),
    delimiter=st.sampled_from(",;\t|"),
    sign=st.sampled_from(sorted(SIGNS)),
    bound=small,
)
def test_the_reader_keeps_exactly_the_rows_that_pass(
    tmp_path_factory, rows, delimiter, sign, bound
):
    path = tmp_path_factory.mktemp("log") / "log.csv"
    write_rows(path, [("user_id", "item_id", "at", "n"), *rows], delimiter=delimiter)
    config = DataConfig(
        interactions={"path": path.name, "delimiter": delimiter},
        time_column="at",
        filters=[f"n {sign} {bound}"],
    )
    tables = read_tables(config, path.parent)
    columns = (tables.rows[name].tolist() for name in ("user", "item", "time"))
    found = [
        (tables.user_ids[user], tables.item_ids[item], at // 10**9)
        for user, item, at in zip(*columns, strict=True)
    ]
    assert Counter(found) == Counter(row[:3] for row in rows if SIGNS[sign](row[3], bound))
    assert tables.accounts.rows_read == len(rows)


logs = st.lists(event_lists.map(lambda own: sorted(own, key=lambda event: event[1]))).filter(any)


def assigned(split, lists):
    events = histories_of(lists)
    log = splits.Log(events, True, np.zeros(len(events.items), dtype=np.int8), 10)
    return events, split.assign(log)


@seeded
@given(logs, st.floats(0.05, 0.4), st.floats(0.05, 0.4))
def test_a_time_split_never_trains_on_a_later_moment(lists, validation, test):
    events, found = assigned(splits.GlobalTime(validation=validation, test=test), lists)
    for part, cutoff in enumerate(found.cutoffs, start=1):
        assert ((found.parts >= part) == (events.times >= cutoff)).all()
    assert (found.parts == Part.TEST).sum() >= int(test * len(found.parts))


@seeded
@given(logs)
def test_leave_one_out_takes_each_users_last_two_events(lists):
    expected = [[0] * (len(own) - 2) + [1, 2] if len(own) > 2 else [0] * len(own) for own in lists]
    assert assigned(splits.LeaveOneOut(), lists)[1].parts.tolist() == [*chain(*expected)]


@pytest.mark.parametrize("side", ["users", "items"])
@seeded
@given(logs, small)
def test_a_held_out_user_or_item_has_no_earlier_event(side, lists, seed):
    kind = splits.HeldOutUsers if side == "users" else splits.HeldOutItems
    events, found = assigned(kind(validation=0.3, test=0.3, seed=seed), lists)
    if side == "users":
        assert len({*zip(events.owners, found.parts, strict=True)}) == sum(map(bool, lists))
    else:
        assert (found.parts >= found.released[events.items]).all()
