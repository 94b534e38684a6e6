"""Each source against its definition, and the contract that every one keeps."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from helpers import TYPED, config_of, from_files, random_dataset, shop_log, write_rows

from recsys.data import ragged, trends
from recsys.data.dataset import Part
from recsys.data.features import first_tokens
from recsys.data.histories import Histories
from recsys.data.serving_data import ServingData
from recsys.data.trends import decayed_counts
from recsys.sources import neighbours, slim
from recsys.sources.again import Again
from recsys.sources.content import Content
from recsys.sources.ease import Ease
from recsys.sources.neighbours import SHRINKAGE, Basket, Follows, ItemKnn, Transitions, Walks
from recsys.sources.popular import Popularity
from recsys.sources.ranking import Allowed
from recsys.sources.slim import Slim

SOURCES = config_of().plan.sources


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    log = shop_log(users=60)
    write_rows(folder / "log.csv", log)
    names = sorted({row[1] for row in log[1:]})
    write_rows(folder / "items.csv", [["item_id", "kind"], *([name, name[:2]] for name in names)])
    dataset = from_files(folder, items="items.csv", item_features={"kind": "category"}, **TYPED)
    return ServingData.as_of(dataset.dataset, Part.END)


@pytest.fixture
def plain(tmp_path):
    """With no weighting by recency."""
    return ServingData.as_of(random_dataset(tmp_path, split="random"), Part.END)


def matrix_of(source, data):
    arrays, table = source.fit(data), np.zeros((len(data.items),) * 2)
    np.add.at(table, (arrays["items"][:, None], arrays["neighbours"]), arrays["weights"])
    return table


def had(data):
    users = np.zeros((len(data.users), len(data.items)))
    users[data.histories.owners, data.histories.items] = 1
    return users


def scores_of(source, data, users):
    source = source.fill(**source.grid(data)[0])
    return source.load(source.fit(data), data)(data.queries(users))


def test_ease_is_a_ridge_regression_of_each_item_on_the_others(plain):
    users, table = had(plain), matrix_of(Ease(penalty=5), plain)
    for item in range(30):
        others = np.delete(users, item, axis=1)
        weights = np.linalg.solve(others.T @ others + 5 * np.eye(29), others.T @ users[:, item])
        assert table[:, item] == pytest.approx(np.insert(weights, item, 0), abs=1e-5)


@pytest.mark.parametrize("predictors", [4, 64])
def test_slim_regresses_each_item_on_its_nearest(plain, predictors, monkeypatch):
    monkeypatch.setattr(slim, "PAIRS_AT_ONCE", 0)
    users, expected = had(plain), np.zeros((30, 30))
    for item, cosines in enumerate(matrix_of(ItemKnn(neighbours=predictors), plain)):
        nearest = users[:, cosines > 0]
        # Ridge regression is least squares with a row added for each coefficient.
        rows = np.vstack([nearest, 5**0.5 * np.eye(nearest.shape[1])])
        wanted = np.append(users[:, item], np.zeros(nearest.shape[1]))
        expected[cosines > 0, item] = np.linalg.lstsq(rows, wanted)[0]
    found = matrix_of(Slim(predictors=predictors, penalty=5), plain)
    assert expected.any(axis=0).all() and found == pytest.approx(expected, abs=1e-5)


def test_slim_suits_unordered_logs_between_eases_reach_and_its_own(plain, monkeypatch):
    def with_items(count):
        return replace(plain, items=replace(plain.items, ids=[""] * count))

    suited = [Slim().suits(with_items(count)) for count in (3072, 3073, 2**17, 2**17 + 1)]
    assert suited == [False, True, True, False]
    monkeypatch.setattr(slim, "MAX_PAIRS", len(plain.histories.items))
    assert not Slim().suits(with_items(4000))


def test_item_knn_keeps_the_highest_cosines(plain):
    users = had(plain)
    gram = users.T @ (users / np.sqrt(1 + users.sum(1, keepdims=True)))
    counts = gram.diagonal() + SHRINKAGE
    expected = gram / np.outer(counts**0.5, counts**0.25) * (1 - np.eye(30))
    found = matrix_of(ItemKnn(neighbours=4), plain)
    assert np.sort(found)[:, -4:] == pytest.approx(np.sort(expected)[:, -4:], rel=1e-4)
    assert found[found > 0] == pytest.approx(expected[found > 0], rel=1e-4)


def test_follows_and_basket_tell_order_from_sharing_a_moment(plain):
    times = {"times": np.array([1, 1, 2, 3])}
    events = Histories(np.array([0, 4]), np.array([0, 1, 2, 3]), times).extended(len(plain.users))
    data = replace(plain, histories=events)
    follows, basket = (matrix_of(source, data)[:4, :4] for source in (Follows(), Basket()))
    assert np.argwhere(basket).tolist() == [[0, 1], [1, 0]]
    assert follows[0, 1] == follows[1, 0] == 0 and follows[0] == pytest.approx(follows[1])
    assert follows[0, 2] == pytest.approx(2 * follows[0, 3])
    assert follows[2, 3] == pytest.approx(2 * 2**0.5 * follows[2, 0])


def test_transitions_add_up_log_counts_and_read_ties_in_the_order_of_the_protocol(tmp_path):
    data = ServingData.as_of(random_dataset(tmp_path, split="leave_one_out", moments=9), Part.END)
    counts, source = np.zeros((30, 30)), Transitions(steps=3, memory=2)
    for items in np.split(data.histories.items, data.histories.offsets[1:-1]):
        for distance in (1, 2, 3):
            np.add.at(counts, (items[:-distance], items[distance:]), distance**-0.5)
    table = np.log1p(counts) * (1 - np.eye(30))
    assert source.suits(data) and matrix_of(source, data) == pytest.approx(table, abs=1e-4)
    queries = data.queries(np.array([0]))
    queries.histories = Histories(np.array([0, 3]), np.array([4, 9, 2]), {"times": np.ones(3, int)})
    source = source.fill(**source.grid(data)[0])
    found = source.load(source.fit(data), data)(queries).values[0]
    assert found == pytest.approx(table[2] + 0.5**0.5 * table[9] + 0.5 * table[4], abs=1e-4)


def test_walks_are_a_normalised_graph_squared(plain):
    users = had(plain) / np.sqrt(had(plain).sum(0) + SHRINKAGE)
    expected = users.T @ (users / (1 + had(plain).sum(1, keepdims=True))) * (1 - np.eye(30))
    assert Walks().suits(plain) and matrix_of(Walks(), plain) == pytest.approx(expected, abs=1e-5)


def test_content_reads_rare_and_common_tokens_and_vectors(demo):
    data, users = ServingData.as_of(demo, Part.END), np.arange(40)
    features = data.items.features
    matrix = features.matrix().toarray()
    rarity = np.log((1 + (~data.is_new).sum()) / (1 + (matrix[~data.is_new] != 0).sum(0))) + 1
    rarity[first_tokens(features.fields)] = 0
    items = normalize(matrix * rarity)
    histories, tastes = data.histories.take(users), np.zeros((40, matrix.shape[1]))
    np.add.at(tastes, histories.owners, items[histories.items])
    expected = normalize(tastes) @ items.T
    assert scores_of(Content(), data, users).values == pytest.approx(expected, abs=1e-4)


def normalize(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def test_content_is_the_cosine_of_tf_idf(shop):
    users = np.arange(len(shop.users))
    found, kinds = scores_of(Content(), shop, users), [name[:2] for name in shop.items.ids]
    for user in users[:10]:
        own = Counter(kinds[item] for item in shop.histories.take(users[user : user + 1]).items)
        expected = [own[kind] / np.hypot.reduce(list(own.values())) for kind in kinds]
        assert found.values[user] == pytest.approx(expected, abs=1e-4)


def test_again_and_popularity_count_positives_first(shop):
    expected, events = defaultdict(float), shop.histories
    for user, item, is_positive in zip(
        events.owners, events.items, events.is_positive, strict=True
    ):
        expected[user, item] += 1 if is_positive else 0.2
    users, items = np.arange(len(shop.users)), np.tile(np.arange(len(shop.items)), (60, 1))
    found = scores_of(Again(), shop, users).at(items)
    assert {pair: found[pair] for pair in zip(*found.nonzero(), strict=True)} == pytest.approx(
        expected, rel=1e-3
    )
    counts = Counter(events.positives.items.tolist())
    assert scores_of(Popularity(), shop, users).values[0].tolist() == [counts[n] for n in items[0]]


def test_counts_are_of_people_and_fade(shop):
    offsets, items = np.array([0, 3, 4, 5]), np.array([0, 0, 0, 1, 1])
    events = Histories(offsets, items, {"times": np.array([10, 20, 50, 30, 40]) * 10**4})
    [[slow, fast], [two, faded]] = decayed_counts(events, 2, np.array([1e9, 1]))
    assert (slow, fast, two, faded) == pytest.approx((1, 1, 2, 1 / 4 + 1 / 2))
    untimed = events.with_columns(times=np.zeros(5, dtype=int))
    assert decayed_counts(untimed, 2, np.array([0.01])).ravel().tolist() == [1, 2]


def test_an_events_age_is_the_share_of_later_visits(shop, monkeypatch):
    monkeypatch.setattr(ragged, "AT_ONCE", 97)
    events = shop.histories
    later = (events.times[trends.visits(events)] > events.times[:, None]).mean(axis=1)
    assert trends.later_events(events) == pytest.approx(later * len(events.items))


def test_counting_a_span_at_a_time_changes_no_count_or_neighbour(shop, monkeypatch):
    def counted():
        tables = [source.fit(shop)["weights"] for source in (ItemKnn(), Ease())]
        return [shop.recounted().recent, *tables]

    whole = counted()
    monkeypatch.setattr(ragged, "AT_ONCE", 97)
    for found, expected in zip(counted(), whole, strict=True):
        assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("name", SOURCES)
def test_a_source_retrieves_its_best_allowed_scores(shop, name, large, monkeypatch):
    monkeypatch.setattr(neighbours, "SMALL_CATALOGUE", 0 if large else 10**6)
    assert SOURCES[name].suits(shop) == (name not in ("slim", "transitions", "walks"))
    users, rng = np.arange(0, 60, 3), np.random.default_rng(0)
    allowed, excluded = rng.random(len(shop.items)) < 0.5, shop.histories.positives.take(users)
    scores, every = scores_of(SOURCES[name], shop, users), np.tile(np.arange(len(allowed)), (20, 1))
    expected = scores.at(every) * allowed
    expected[excluded.owners, excluded.items] = 0
    found = scores.retrieve(7, Allowed(allowed), excluded)
    assert found.scores.clip(0) == pytest.approx(-np.sort(-expected)[:, :7].clip(max=0))
    assert (found.items >= 0).any() and ((found.items >= 0) == (found.scores > 0)).all()
    listed = np.take_along_axis(expected, found.items, 1) * (found.items >= 0)
    assert listed == pytest.approx(found.scores.clip(0))

    signals = np.array(scores.signals(every))
    alone = scores_of(SOURCES[name], shop, users[4:5]).signals(every[:1, ::-3])
    assert np.isfinite(signals).all()
    assert np.array(alone) == pytest.approx(signals[:, 4:5, ::-3], abs=1e-4)
    assert (np.diff(signals[0, 4, np.argsort(scores.at(every)[4])]) > -1e-5).all()


@pytest.mark.parametrize("source", [ItemKnn(), Basket(), Follows(), Transitions(), Walks(), Slim()])
def test_a_refresh_gives_the_changed_items_the_rows_of_a_new_fit(shop, source):
    earlier = replace(shop, histories=shop.histories.last(5))
    items, old, new = np.arange(0, 100, 2), source.fit(earlier), source.fit(shop)
    refreshed = source.refresh(old, shop, items)["weights"]
    assert (refreshed[items] == new["weights"][items]).all()
    assert (refreshed[1::2] == old["weights"][1::2]).all() and (refreshed != old["weights"]).any()
