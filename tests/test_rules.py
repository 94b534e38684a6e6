"""Rules, pages, baskets and reasons, each against a plain reading of the full ranking."""

import csv
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from helpers import assembled, from_files, write_rows

from recsys.blend.rules import Rules
from recsys.common.errors import QueryError
from recsys.retrieval.indexes import Hnsw
from recsys.retrieval.requests import Request
from recsys.retrieval.retriever import Retriever

USER, ALL, TODAY = "u7", 1000, datetime.now(UTC).date()
CATALOGUE = {
    f"i{n}": {
        "aisle": f"a{n % 10}",
        "labels": [name for bit, name in enumerate(("eco", "sale")) if n // 10 >> bit & 1],
        "price": None if n % 37 == 0 else n % 50 + 0.5,
        "brand": None if n % 41 == 0 else f"B{n % 7}",
        "stock": n % 4,
        "listed": TODAY - timedelta(days=n % 30),
    }
    for n in range(330)
}
NEW = {f"i{n}" for n in range(300, 330)}


def grocery_log():
    """Simulated baskets. Each has staples, and an item of the user's aisle with its partner."""
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        for day in np.flatnonzero(rng.random(40) < 0.3):
            first = 10 * int(rng.integers(1, 15)) + user % 10
            items = {first, first + 150, *rng.integers(10, size=2), *rng.integers(300, size=1)}
            rows += [[f"u{user}", f"i{n}", 1_700_000_000 + 86_400 * int(day) + user] for n in items]
    return [["user_id", "item_id", "timestamp"], *rows]


@pytest.fixture(scope="module")
def blended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grocer")
    write_rows(folder / "log.csv", grocery_log())
    with (folder / "items.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["item_id", *CATALOGUE["i0"]])
        writer.writeheader()
        for id_, row in CATALOGUE.items():
            writer.writerow(row | {"item_id": id_, "labels": "|".join(row["labels"])})
    dataset = from_files(
        folder,
        time_column="timestamp",
        repeats=True,
        items="items.csv",
        item_features={"aisle": "category", "labels": "tags", "price": "number"},
        item_filters={"brand": "category", "stock": "number", "listed": "date"},
    ).dataset
    release = assembled(
        dataset, {"blend.users": 600, "train.epochs": 1, "train.learning_rate": 0.002}
    ).served
    assert release.blend.weights and release.basket_blend
    return Retriever(release)


@pytest.fixture(scope="module", params=["blend", "tower", "index"])
def shop(request, blended):
    alone = blended.tower_alone()
    index = Hnsw().build(alone.release.item_vectors)
    index.effort = 400
    return {"blend": blended, "tower": alone, "index": Retriever(alone.release, index)}[
        request.param
    ]


def askers(shop):
    """Every kind of question, each as a function of the options."""
    return [
        lambda **options: shop.recommend(USER, **options),
        lambda **options: shop.recommend("a stranger", **options),
        lambda **options: shop.similar("i12", **options),
        lambda **options: shop.together(["i12", "i3"], **options),
    ]


def days_old(row):
    return (TODAY - row["listed"]).days


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ({"price": {"min": 5.5, "max": 20.5}}, lambda row: 5.5 <= (row["price"] or 0) <= 20.5),
        ({"price": {"above": 5.5, "below": "8.5"}}, lambda row: row["price"] in (6.5, 7.5)),
        ({"stock": {"min": 1}, "aisle": "A3"}, lambda row: row["stock"] and row["aisle"] == "a3"),
        ({"stock": [0, "3"]}, lambda row: row["stock"] in (0, 3)),
        ({"brand": {"not": ["b1", "B2"]}}, lambda row: row["brand"] not in ("B1", "B2")),
        ({"labels": {"in": "eco", "not": "sale"}}, lambda row: row["labels"] == ["eco"]),
        ({"listed": {"min": "7d ago"}}, lambda row: days_old(row) < 7),
        ({"listed": {"max": TODAY - timedelta(days=28)}}, lambda row: days_old(row) >= 28),
        ({"listed": str(TODAY - timedelta(days=2))}, lambda row: days_old(row) == 2),
        ({"price": {"min": 9, "max": 1}}, lambda row: False),
    ],
)
def test_a_condition_leaves_just_the_items_that_meet_it(shop, where, holds):
    for ask in askers(shop):
        expected = {item for item in ask(k=ALL).items if holds(CATALOGUE[item])}
        assert set(ask(k=ALL, where=where).items) == expected
        few = ask(k=7, where=where).items
        assert len(set(few) & expected) == len(few) == min(7, len(expected))


def capped(items, caps):
    kept, used = [], Counter()
    for item in items:
        cells = {name: CATALOGUE[item][name] for name in caps}
        own = [
            (n, v)
            for n, cell in cells.items()
            for v in ([cell] if type(cell) is str else cell or [])
        ]
        if all(used[pair] < caps[pair[0]] for pair in own):
            kept.append(item)
            used.update(own)
    return kept


@pytest.mark.parametrize("caps", [{"aisle": 1}, {"aisle": 3, "brand": 2}, {"labels": 2}])
def test_caps_keep_the_best_that_fit_and_still_fill_the_list(shop, caps):
    for ask in askers(shop):
        found, expected = ask(k=20, max_per=caps), capped(ask(k=ALL).items, caps)[:20]
        assert (
            found.items == capped(found.items, caps) and found.scores == sorted(found.scores)[::-1]
        )
        if shop.release.blend:
            others = [item for item in ask(k=ALL).items if item not in found.items]
            assert capped(found.items + others, caps)[:20] == found.items
        else:
            assert found.items == expected


def test_attributes_can_be_copied_after_a_cap_has_read_them(blended):
    blended.recommend(history=[], max_per={"aisle": 1})
    aisles = blended.data.facets["aisle"]
    assert list(deepcopy(aisles).codes_of(0)) == list(aisles.codes_of(0)) != []


def test_a_boost_multiplies_the_odds(blended):
    plain = blended.recommend(USER, k=ALL)
    boosts = [{"where": {"brand": "b3"}, "by": 8}, {"where": {"stock": 0}, "by": 0.25}]
    found = blended.recommend(USER, k=ALL, boost=boosts)
    factors = [
        8 ** (CATALOGUE[n]["brand"] == "B3") / 4 ** (not CATALOGUE[n]["stock"]) for n in plain.items
    ]
    expected = dict(zip(plain.items, plain.scores + np.log(factors), strict=True))
    assert dict(zip(found.items, found.scores, strict=True)) == pytest.approx(expected, abs=1e-4)
    assert found.scores == sorted(found.scores, reverse=True)


def test_a_boost_reaches_an_item_that_no_source_proposed(shop):
    for ask in askers(shop):
        first, *_, last = ask(k=ALL).items
        boosts = [{"items": [last], "by": 1e12}, {"items": [first], "by": 1e-12}]
        found = ask(k=3, boost=boosts).items
        assert found[0] == last and first not in found
        assert last not in ask(boost=boosts, deny=[last]).items


def all_pages(ask, k, **rules):
    pages = [ask(k=k, **rules)]
    while pages[-1].cursor:
        pages.append(ask(k=k, cursor=pages[-1].cursor, **rules))
    return [page.items for page in pages]


def test_pages_neither_repeat_nor_skip(shop):
    for ask in askers(shop):
        pages = all_pages(ask, 30)
        items = [item for page in pages for item in page]
        assert sorted(items) == sorted(ask(k=ALL).items) and items[:60] == ask(k=60).items
        assert {len(page) for page in pages[:-1]} == {30}


def test_the_rules_compose_over_pages(shop):
    rules = {"where": {"stock": {"min": 1}}, "max_per": {"aisle": 2}, "new_items": 0.2}
    rules |= {"boost": [{"where": {"labels": "sale"}, "by": 3}], "deny": ["i1", "i301"]}
    pages = all_pages(askers(shop)[0], 10, **rules)
    expected = {item for item, row in CATALOGUE.items() if row["stock"]} - {"i1", "i301"}
    assert sorted(item for page in pages for item in page) == sorted(expected)
    assert all(page == capped(page, {"aisle": 2}) for page in pages)
    assert {pages[0][2], pages[0][7]} <= NEW


def test_a_cursor_outlives_its_release(blended):
    first = blended.recommend(USER)
    later = blended.tower_alone().with_items({"fresh": {"aisle": "a7"}}).without(first.items[:1])
    rest = later.recommend(USER, k=ALL, cursor=first.cursor).items
    assert sorted(first.items + rest) == sorted([*CATALOGUE, "fresh"])


def test_new_items_get_their_share_and_users_share_them_out(shop):
    requests = [Request(user_id=f"u{user}", new_items=0.2) for user in range(100)]
    answers, plain = shop.recommend_many(requests), shop.recommend("u0", k=8).items
    assert all({found.items[2], found.items[7]} <= NEW for found in answers)
    assert len({item for found in answers for item in found.items} & NEW) > 25
    assert [item for item in answers[0].items if item not in NEW] == plain
    assert answers[5].items == shop.recommend("u5", new_items=0.2).items
    assert all((np.diff(found.scores) < 0).all() for found in answers)
    assert len(shop.recommend("nobody", new_items=0.5, allow=list(CATALOGUE)[:12]).items) == 10


def test_defaults_hold_unless_a_request_replaces_them(blended):
    defaults = {"where": {"stock": {"min": 2}}, "max_per": {"aisle": 1}, "deny": ["i2"]}
    ruled = Retriever(replace(blended.release, rules=Rules(**defaults)))
    assert ruled.recommend(USER) == blended.recommend(USER, **defaults) != blended.recommend(USER)
    both = defaults | {"where": {"stock": {"min": 2}, "labels": "eco"}}
    assert ruled.recommend(USER, where={"labels": "eco"}) == blended.recommend(USER, **both)
    lifted = ruled.recommend(USER, where={"stock": {}}, max_per={"aisle": None})
    assert lifted == blended.recommend(USER, deny=["i2"])
    rows = next(ruled.recommend_all()).to_pylist()
    assert [row["item_id"] for row in rows if row["user_id"] == USER] == ruled.recommend(USER).items


def test_an_unknown_value_is_named_in_the_answer(blended):
    boost = [{"where": {"labels": "sael"}, "by": 2}]
    found = blended.recommend(
        USER, where={"aisle": ["a1", "a11"], "brand": {"not": "X"}}, boost=boost
    )
    assert found.unknown_values == {"aisle": ["a11"], "brand": ["X"], "labels": ["sael"]}
    assert (
        len(found.items) == 10 and not blended.recommend(USER, where={"aisle": "a1"}).unknown_values
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"stok": {"min": 1}}}, "Did you mean 'stock'"),
        ({"max_per": {"brnd": 1}}, "Did you mean 'brand'"),
        ({"boost": [{"where": {"colour": "red"}, "by": 2}]}, "no attribute 'colour'"),
        ({"where": {"price": {"minimum": 1}}}, "where.price.minimum"),
        ({"where": {"price": {"min": "cheap"}}}, "'price' is a number"),
        ({"where": {"price": {"max": float("nan")}}}, "'price' is a number"),
        ({"where": {"listed": {"min": "03/04/2025"}}}, "'listed' is a date"),
        ({"where": {"brand": {"min": 1}}}, "A range needs"),
        ({"where": {"brand": None}}, "where.brand"),
        ({"max_per": {"price": 2}}, "A cap needs"),
        ({"max_per": {"brand": 0}}, "max_per.brand"),
        ({"boost": [{"where": {"brand": "b1"}, "by": -1}]}, "boost.0.by"),
        ({"new_items": 2}, "new_items"),
        ({"cursor": "page two"}, "cursor"),
    ],
)
def test_a_bad_rule_is_explained(blended, options, message):
    with pytest.raises(QueryError, match=message):
        blended.recommend(USER, **options)


def test_together_finds_an_items_partner_before_the_staples(blended):
    found = [blended.together([f"i{n}"]).items for n in range(10, 150)]
    assert np.mean([items[0] == f"i{n + 150}" for n, items in enumerate(found, 10)]) > 0.9
    basket = blended.together(["i20", "i3", "nowhere"], k=ALL)
    assert basket.unknown_items == ["nowhere"] and set(basket.items) == set(CATALOGUE) - {
        "i20",
        "i3",
    }
    assert blended.together(["i3", "i20", "i3"]).items == basket.items[:10]
    assert blended.together([]).source == "popular"


def test_reasons_name_the_source_and_the_events_that_count(blended):
    found = blended.together(["i20", "i45"], explain=True, new_items=0.1)
    assert replace(found, reasons=None) == blended.together(["i20", "i45"], new_items=0.1)
    reasons = dict(zip(found.items, found.reasons, strict=True))
    assert reasons["i170"].events[0] == "i20" and reasons["i195"].events[0] == "i45"
    assert found.reasons[4].source == "new_items"
    assert {reason.source for reason in found.reasons} <= {
        "tower",
        "new_items",
        *blended.release.sources,
    }
    assert {(r.source, *r.events) for r in blended.recommend(explain=True).reasons} == {
        ("popularity",)
    }


def test_the_first_reason_is_the_event_whose_loss_costs_most(shop):
    history = ["i20", "i45", "i3", "i111"]
    found = shop.recommend(history=history, k=3, explain=True)
    for item, reason in zip(found.items, found.reasons, strict=True):
        scores = {
            event: shop.recommend(history=[n for n in history if n != event], allow=[item]).scores[
                0
            ]
            for event in history
        }
        assert reason.events[0] == min(scores, key=scores.get)
