"""`recsys init` judges columns by their values as well as their names."""

import json
from datetime import UTC, datetime

import pytest
from helpers import from_files, random_log, write_rows

from recsys.common.errors import DataError
from recsys.project.proposal import propose

USERS, ITEMS, TIMES = zip(*random_log(events=300)[1:], strict=True)
ROWS = range(len(USERS))
STAMPS = [f"{datetime.fromtimestamp(at, UTC):%F %T}" for at in TIMES]
DATES = [stamp[:10] for stamp in STAMPS]
SESSIONS = [f"s{n // 2}" for n in ROWS]
SPARSE = [user if n % 5 == 0 else "" for n, user in enumerate(USERS)]


def saved(path, columns):
    return str(write_rows(path, [columns, *zip(*columns.values(), strict=True)]))


def proposed(folder, catalogue=None, **columns):
    log = {"user_id": USERS, "item_id": ITEMS} | columns
    stated = {"interactions": saved(folder / "log.csv", {k: v for k, v in log.items() if v})}
    if catalogue:
        stated["items"] = saved(folder / "items.csv", catalogue)
    return propose(stated)


def cycle(*values):
    return [values[n % len(values)] for n in ROWS]


def dates_of(ids):
    return [f"20{int(id_[1:]):02}-03-14" for id_ in ids]


@pytest.mark.parametrize(
    ("columns", "user"),
    [
        ({"user_id": None, "session_id": SESSIONS, "anonymousId": USERS}, "anonymousId"),
        ({"user_id": SPARSE, "device_id": USERS}, "device_id"),
        ({"user_id": [user or "NULL" for user in SPARSE], "visitor": USERS}, "visitor"),
        ({"user_pseudo_id": SESSIONS}, "user_id"),
    ],
)
def test_the_user_is_a_person_whom_most_rows_have(tmp_path, columns, user):
    assert proposed(tmp_path, **columns).data["user_column"] == user


@pytest.mark.parametrize(
    ("columns", "role"),
    [
        ({"user_id": SPARSE, "session_id": SESSIONS}, "user"),
        ({"user_id": None, "buyer_id": USERS, "account_id": SESSIONS}, "user"),
        ({"seen_at": STAMPS, "bought_at": STAMPS[::-1]}, "time"),
    ],
)
def test_two_plausible_readings_are_asked_about(tmp_path, columns, role):
    with pytest.raises(DataError, match=f"Pass --{role}-column with one of: \\w+, \\w+\\."):
        proposed(tmp_path, **columns)


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"date": DATES, "logged_at": STAMPS}, "logged_at"),
        ({"event_date": [day.replace("-", "") for day in DATES], "time_ms": TIMES}, "time_ms"),
        ({"d": DATES, "order_no": TIMES}, "d"),
        ({"shipped_at": STAMPS, "order_date": DATES}, "order_date"),
        ({"time": [stamp[11:] for stamp in STAMPS], "date": DATES}, "date"),
        ({"timestamp": list(ROWS)}, "timestamp"),
        ({"date": dates_of(ITEMS)}, None),
        ({"created_at": dates_of(USERS)}, None),
        ({"timestamp": cycle(TIMES[0])}, None),
        ({"time_on_page": list(ROWS)}, None),
    ],
)
def test_the_time_is_the_events_own_and_the_finest(tmp_path, columns, time):
    assert proposed(tmp_path, **columns).data.get("time_column") == time


@pytest.mark.parametrize(
    ("column", "types", "positives", "is_history"),
    [
        ("event_type", ["view", "cart", "remove_from_cart"], 200, True),
        ("what", ["Liked, a lot", "thumbsDown", "Unlike"], 100, True),
        ("action", ["impression", "click", "impression"], 100, False),
        ("feedback", ["like", "", "dislike"], 200, False),
        ("vote", [1, -1, 1], 200, False),
        ("is_dislike", [0, 0, 1], 200, False),
    ],
)
def test_a_dislike_or_a_removal_never_counts(tmp_path, column, types, positives, is_history):
    data = proposed(tmp_path, timestamp=TIMES, **{column: cycle(*types)}).data
    assert data.get("event_column") == (column if is_history else None)
    assert from_files(tmp_path, **data).report["positives"] == positives


@pytest.mark.parametrize("minus_one", ["-1", "−1", "(1)", "1-", "－１"])
def test_returns_are_filtered_however_they_are_written(tmp_path, minus_one):
    data = proposed(tmp_path, quantity=cycle(1, 2, minus_one)).data
    assert from_files(tmp_path, **data).report["dropped"] == {"filter: quantity > 0": 100}


def test_a_placeholder_is_missing_only_if_it_is_far_too_frequent(tmp_path):
    users = ["NA" if user == "u9" else user for user in USERS]
    items = ["(not set)" if n % 3 == 0 else item for n, item in enumerate(ITEMS)]
    data = proposed(tmp_path, user_id=users, item_id=items).data
    assert (data.get("missing_user_ids"), data["missing_item_ids"]) == (None, ["(not set)"])
    found = from_files(tmp_path, **data)
    assert found.report["dropped"] == {"missing item": 100} and "NA" in found.dataset.users.ids


def test_the_item_is_the_column_that_joins_the_catalogue(tmp_path, caplog):
    variants = [f"{item}-{n % 3}" for n, item in enumerate(ITEMS)]
    ids = sorted(set(ITEMS))
    data = proposed(tmp_path, {"id": ids}, item_id=variants, product_id=ITEMS).data
    assert (data["item_column"], data["items"]["id_column"]) == ("product_id", "id")
    few = proposed(tmp_path, {"item_id": ids[:3]})
    assert any(hint.startswith("WARNING: data.items describes only 10%") for hint in few.hints)
    from_files(tmp_path, **few.data)
    assert "data.items describes only 3 of the 30 items" in caplog.text


def test_catalogue_columns_as_spreadsheets_write_them(tmp_path):
    columns = {
        "item_id": lambda n: f"i{n}",
        "price": lambda n: f"{n + 1.37:.3E}",
        "weight": lambda n: n if n % 2 else "NA",
        "in_shops": lambda n: f"{n % 28 + 1} Jan 2025",
        "launch_date": lambda n: 45_000 + n,
        "genres": lambda n: str([{"id": n % 2, "name": ["Drama", "War"][n % 2]}]),
        "maker": lambda n: json.dumps({"name": f"m{n % 3}"}),
        "sizes": lambda n: json.dumps([{"cm": n}]),
    }
    catalogue = {name: [cell(n) for n in range(30)] for name, cell in columns.items()}
    data = proposed(tmp_path, catalogue).data
    maker = {"kind": "category", "column": "maker.name"}
    kinds = ["number", "number", "date", "date", "tags", maker]
    assert list(data["item_features"].values()) == kinds
    assert len(from_files(tmp_path, **data).dataset.facets["genres"].labels) == 2


def test_nested_events_are_found(tmp_path):
    lines = [
        {"session": n, "events": [{"aid": ITEMS[row], "ts": TIMES[row]} for row in ROWS[n::20]]}
        for n in range(20)
    ]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    data = propose({"interactions": str(tmp_path / "log.jsonl")}).data
    assert (data["item_column"], data["time_column"]) == ("events.aid", "events.ts")
    assert from_files(tmp_path, **data).report["rows_kept"] == len(ROWS)


def test_an_orders_blank_lines_are_filled(tmp_path):
    users = [user if n % 2 == 0 else "" for n, user in enumerate(USERS)]
    data = proposed(tmp_path, order_id=SESSIONS, user_id=users).data
    assert data["interactions"]["fill_within"] == "order_id"
    assert from_files(tmp_path, **data).report["dropped"] == {}


def test_ratings_are_no_sequences_and_a_list_of_ids_is_no_item(tmp_path):
    (path := tmp_path / "ratings.txt").write_text("".join(f"{n // 9} {n} 4 99{n}\n" for n in ROWS))
    with pytest.raises(DataError, match=r"data\.interactions\.columns"):
        propose({"interactions": str(path)})
    with pytest.raises(DataError, match="'item_id' holds several items"):
        proposed(tmp_path, item_id=[" ".join(ITEMS[n : n + 1 + n % 4]) for n in ROWS])
    assert proposed(tmp_path, item_id=[f"{n % 9}|{n % 7}" for n in ROWS]).data["item_column"]
