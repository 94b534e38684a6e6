from dataclasses import replace
from inspect import signature

import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import pytest
import torch
from helpers import random_dataset, trained_release

from recsys.common.errors import QueryError
from recsys.data.dataset import Part
from recsys.models.onnx_export import write_user_tower
from recsys.retrieval.portable import onnx_inputs, write_item_vectors
from recsys.retrieval.queries import build_queries
from recsys.retrieval.requests import Request
from recsys.retrieval.retriever import Retriever
from recsys.training.batches import builder as batches
from recsys.training.scoring import score_batch

USER = "u0007"


@pytest.fixture(scope="module")
def retriever(demo_release):
    return Retriever(demo_release[0])


def history_of(retriever, user):
    items = retriever.data.histories.take(retriever.data.users.find([user])).items
    return [retriever.data.items.ids[item] for item in items]


def test_seen_items_are_filtered_and_k_still_come(retriever):
    seen, found = history_of(retriever, USER), retriever.recommend(USER, k=5000)
    assert seen and set(found.items) == set(retriever.data.items.ids) - set(seen)
    assert found.scores == sorted(found.scores, reverse=True)
    assert retriever.recommend(USER, k=7).items == found.items[:7]


def test_filters_narrow_the_full_ranking(retriever):
    full = retriever.recommend(USER, k=5000).items
    known = retriever.data
    toys, eco = (
        {known.items.ids[n] for n in known.facets[name].labelled(value)}
        for name, value in [("category", "toys"), ("styles", "eco")]
    )
    assert retriever.recommend(USER, deny=full[:3]).items == full[3:13]
    assert retriever.recommend(USER, allow=[*full[::-300], "nowhere"]).items == full[::-300][::-1]
    assert retriever.recommend(USER, allow=[]).items == []
    found = retriever.recommend(USER, where={"category": ["toys", "nothing"], "styles": "eco"})
    assert found.items == [item for item in full if item in toys & eco][:10]


def test_fresh_events_profiles_and_context_change_the_answer(retriever):
    plain = retriever.recommend(USER)
    fresh = retriever.recommend(USER, events=[plain.items[0], "nowhere"])
    assert plain.items[0] not in fresh.items and fresh.unknown_items == ["nowhere"]
    others = [
        retriever.recommend(USER, deny=plain.items[:1]),
        retriever.recommend(USER, events=[{"item_id": plain.items[0], "time": "2026-01-01T00:00"}]),
        retriever.recommend(USER, context={"scenario": "deals"}),
        retriever.recommend(
            USER, profile={"age": 70, "interests": "pets|toys", "joined": "2025-01-05"}
        ),
        retriever.recommend(history=history_of(retriever, USER)),
        retriever.recommend(profile={"region": "north"}),
    ]
    assert len({tuple(answer.scores) for answer in [plain, fresh, *others]}) == 8
    assert {answer.source for answer in others} == {"model"}
    assert retriever.recommend(USER, history=history_of(retriever, USER)) == plain


def test_a_stranger_gets_popular_items_and_is_told(retriever):
    found = retriever.recommend("nobody", k=3)
    best = np.argsort(-retriever.data.popularity)[:4]
    assert (found.source, found.items) == (
        "popular",
        [retriever.data.items.ids[n] for n in best[:3]],
    )
    assert (
        retriever.recommend(k=3, deny=found.items[:1]).items[-1]
        == retriever.data.items.ids[best[3]]
    )


def test_a_batch_answers_as_its_requests_would_alone(retriever):
    options = [
        {"user_id": USER, "k": 3},
        {},
        {"user_id": "u0010", "events": ["i0001"], "deny": ["i0002"]},
        {"history": ["i0005", "i0009"], "where": {"category": "pets"}},
        {"user_id": "u0011", "history": []},
        {"profile": {"bio": "likes a good kettle", "survey": [1, 0, 0, 1]}},
    ]
    together = retriever.recommend_many([Request(**option) for option in options])
    for answer, option in zip(together, options, strict=True):
        alone = retriever.recommend(**option)
        assert (answer.items, answer.source) == (alone.items, alone.source)
        assert answer.scores == pytest.approx(alone.scores, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k: "),
        ({"histroy": []}, "histroy"),
        ({"where": {"categry": "toys"}}, "Did you mean 'category'"),
        ({"profile": {"age": "old"}}, "'age' is a number"),
        ({"profile": {"survey": [1]}}, "needs 4 numbers"),
        ({"context": {"page": "a"}}, "no context feature 'page'"),
    ],
)
def test_a_bad_request_is_explained(retriever, options, message):
    with pytest.raises(QueryError, match=message):
        retriever.recommend(USER, **options)


def test_similar_items_are_the_highest_cosines(retriever):
    vectors = retriever.release.item_vectors[:, :-1]
    expected = [retriever.data.items.ids[n] for n in np.argsort(-vectors @ vectors[5])[1:6]]
    assert retriever.similar("i0005", k=5).items == expected


def test_a_new_item_is_placed_by_its_features(retriever):
    features = {"title": "Eco puzzle", "category": "toys", "styles": ["eco"], "price": 20}
    larger = retriever.with_items({"fresh": features})
    toys = {larger.data.items.ids[item] for item in larger.data.facets["category"].labelled("toys")}
    assert "fresh" in toys and len(set(larger.similar("fresh").items) & toys) >= 6
    assert larger.recommend(USER, allow=["fresh"]).items == ["fresh"]
    assert retriever.recommend(USER, allow=["fresh"]).items == []


def test_removals(retriever):
    best = retriever.recommend("u0010").items
    smaller = retriever.without(items=best[:1], users=[USER])
    assert smaller.recommend("u0010", k=9).items == best[1:]
    assert smaller.recommend(USER).source == "popular"


def test_serving_scores_a_position_as_training_does(tmp_path):
    dataset = random_dataset(tmp_path, split="leave_one_out", repeats=True)
    release, recipe = trained_release(dataset, {"model.max_length": 400, "model.id_dropout": 0})
    model, retriever = release.model, Retriever(release)
    batch = next(batches.Batches(dataset, recipe, None, blank_rate=0).steps(batches.Cursor())).batch
    with torch.no_grad():
        items = model.items(batch.items)
        [trained] = score_batch(model, batch, recipe.loss, model.users(batch.users, items), items)
    item_of, places = np.argsort(dataset.items.id_rows), batch.users.histories.places.flatten()
    user_of = {row: user for user, row in enumerate(dataset.users.id_rows)}
    checked = torch.nonzero((batch.users.slots >= 0) & (batch.weights > 0)).flatten()[::9]
    for position in checked:
        user = np.array(
            [user_of[int(batch.users.profiles.id_rows[batch.users.profile_of[position]])]]
        )
        start, seen = dataset.bounds[user, Part.TRAIN], int(places[batch.users.slots[position]]) + 1
        query = replace(
            retriever.data.queries(user), histories=dataset.events.cut(start, start + seen)
        )
        ranking = retriever.rank(query, 30)
        target = item_of[batch.items.id_rows[batch.positives[position]] - 1]
        served = ranking.scores[ranking.items == target][0] * recipe.loss.scale
        assert served == pytest.approx(float(trained.positive[position]), abs=1e-3)
    assert len(checked) > 10 and len(batch.repeat_cells)
    best = retriever.recommend("u1", k=30).items
    assert retriever.recommend("u1", deny=best[:2]).items == best[2:12]


@pytest.mark.parametrize("model", ["attention", "pooling", "dssm"])
def test_the_onnx_tower_and_the_parquet_vectors_match(demo, tmp_path, model):
    release = trained_release(demo, {"model.name": model, "train.epochs": 1})[0]
    write_user_tower(release.model, tmp_path / "tower.onnx")
    write_item_vectors(release, tmp_path / "items.parquet")
    stored = pq.read_table(tmp_path / "items.parquet").to_pydict()
    assert stored["item_id"] == demo.items.ids
    assert np.array_equal(np.float32(stored["vector"]), release.item_vectors)
    session = onnxruntime.InferenceSession(tmp_path / "tower.onnx")
    requests = [Request(user_id=f"u{n:04}") for n in range(6)]
    requests += [Request(), Request(history=demo.items.ids[:300], context={"scenario": "deals"})]
    for request in [*requests, Request(history=["i0001"])]:
        query, _ = build_queries(release.data, [request])
        inputs = onnx_inputs(release, query)
        [found] = session.run(
            None, {given.name: inputs[given.name] for given in session.get_inputs()}
        )
        assert found == pytest.approx(Retriever(release).embed(query), abs=1e-4)


def test_the_signature_of_recommend_all_can_be_inspected():
    assert signature(Retriever.recommend_all).parameters["k"].default == 10
