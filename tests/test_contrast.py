"""The contrastive tasks' views and loss, against plain readings of the methods."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import config_of

from recsys.common.errors import ConfigError
from recsys.data.dataset import UNKNOWN, Part
from recsys.data.features import Features
from recsys.data.histories import Histories
from recsys.data.information import mutual_information
from recsys.data.ragged import offsets_of
from recsys.data.transforms import Field
from recsys.objectives.contrast import OPERATORS, HistoryContrast, ItemContrast, info_nce
from recsys.objectives.history_views import MASKED, augment
from recsys.objectives.item_views import ItemViews
from recsys.training.fit import fit
from recsys.training.side_models.similar import similar_items


def test_info_nce_is_the_textbook_loss_without_twins():
    torch.manual_seed(0)
    views, sources = torch.nn.functional.normalize(torch.randn(8, 5)), [7, 3, 7, 1]
    losses = []
    for own, other in (views.chunk(2), views.chunk(2)[::-1]):
        for n in range(4):
            rivals = [m for m in range(4) if m == n or sources[m] != sources[n]]
            total = sum(math.exp(own[n] @ other[m] / 0.3) for m in rivals)
            losses.append(-math.log(math.exp(own[n] @ other[n] / 0.3) / total))
    assert float(info_nce(views, torch.tensor(sources), 0.3)) == pytest.approx(np.mean(losses))


def test_mutual_information_of_copies_and_strangers():
    columns = {"a": list("xxyy"), "copy": list("ppqq"), "other": list("uvuv")}
    columns["both"] = [["s", "t"], ["s", "t"], ["t"], ["t"]]
    fields = [Field.fit(n, "tags" if n == "both" else "category", c) for n, c in columns.items()]
    matrix = mutual_information(Features.encode(fields, columns, 4))
    shared = 0.25 * math.log(2) + 0.25 * math.log(2 / 3) + 0.5 * math.log(4 / 3)
    assert matrix[0] == pytest.approx([math.log(2), math.log(2), 0, shared], abs=1e-6)
    assert matrix == pytest.approx(matrix.T)


def drawn(dataset, seed=0, **settings):
    """The items, their known [B, 1 + F] fields, those of each view, and the views' features."""
    views = ItemViews(ItemContrast(**settings), dataset)
    items, id_rows, features = views.draw(np.random.default_rng(seed))
    whole = [dataset.items.id_rows[items] != UNKNOWN, ~dataset.items.features.take(items).missing]
    first, second = np.split(np.column_stack([id_rows != UNKNOWN, ~features.missing]), 2)
    return items, np.column_stack(whole), first, second, features


def tags_of(features, place=3):
    bags = np.split(features.tokens, features.offsets[1:-1])
    return [set(bag) for bag in bags[place :: len(features.fields)]]


@pytest.mark.parametrize("augmentation", ["mask", "dropout", "complementary", "correlated"])
@pytest.mark.parametrize("seed", range(3))
def test_no_view_is_empty_or_invents_anything(demo, augmentation, seed):
    items, whole, first, second, features = drawn(demo, seed, augmentation=augmentation, mask=0.9)
    assert first.any(axis=1).all() and second.any(axis=1).all()
    assert not ((first | second) & ~whole).any()
    assert demo.available(Part.TRAIN)[items].all()
    if augmentation in ("complementary", "correlated"):
        assert ((first ^ second) == whole).all()
    if augmentation == "dropout":
        assert (first & second)[:, 1:].all() and not (first & second)[:, 0].any()
    assert not features.vectors[features.missing[:, -1]].any()


def test_masking_and_dropout_follow_their_rates(demo):
    items, _, first, _, _ = drawn(demo, augmentation="mask", mask=0.3, items=4000)
    assert first[:, 1:].mean() == pytest.approx(0.7, abs=0.02)
    items, *_, features = drawn(demo, augmentation="dropout", dropout=0.3, items=4000)
    pairs = zip(tags_of(demo.items.features.take(items)), tags_of(features), strict=False)
    sizes = [len(view) for whole, view in pairs if len(whole) == 2 and view <= whole]
    assert np.mean(sizes) == pytest.approx(2 * 0.7 + 0.3**2, abs=0.04)
    norms = np.bincount(features.bags, features.weights**2)[3 :: len(features.fields)]
    assert norms == pytest.approx(1)


def test_split_values_go_to_different_views_unless_one_would_have_none(demo):
    items, *_, features = drawn(demo, augmentation="dropout", dropout="split")
    tags, wholes = tags_of(features), tags_of(demo.items.features.take(items))
    triples = list(zip(wholes, tags[: len(items)], tags[len(items) :], strict=True))
    assert all(first | second == whole for whole, first, second in triples)
    assert sum(len(whole) == 2 and not first & second for whole, first, second in triples) > 100


@pytest.mark.parametrize("groups", [[], [["category", "brand"], ["price", "listed"]]])
def test_related_fields_stay_together(demo, groups):
    names = ["id", *(field.name for field in demo.items.features.fields)]
    views = ItemViews(ItemContrast(augmentation="correlated", groups=groups, items=1), demo)
    sides = [views._fields(np.random.default_rng(seed))[0][0] for seed in range(60)]

    def together(first, second):
        return np.mean([side[names.index(first)] == side[names.index(second)] for side in sides])

    assert together("category", "brand") >= (1 if groups else 0.8) > together("brand", "price")
    assert 0.2 < together("id", "brand") < 0.8


def test_items_are_drawn_evenly_or_against_exposure(demo):
    shown = np.bincount(demo.impressions.before(Part.VALIDATION).items, minlength=len(demo.items))
    listed = shown[demo.available(Part.TRAIN)]
    even, inverse = (
        shown[drawn(demo, sampling=sampling, items=20_000)[0]]
        for sampling in ("uniform", "inverse_exposure")
    )
    assert even.mean() == pytest.approx(listed.mean(), rel=0.05)
    assert inverse.mean() == pytest.approx(np.average(listed, weights=1 / (1 + listed)), rel=0.1)


def augmented(seed, **settings):
    """Pairs of a history and its view. Item n's only neighbour is n + 1000."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 15, size=60)
    source = Histories(
        offsets_of(lengths), np.arange(lengths.sum()), {"times": np.arange(lengths.sum())}
    )
    view = augment(rng, source, np.arange(1000)[:, None] + 1000, HistoryContrast(**settings))
    assert (source.items == np.arange(lengths.sum())).all()
    assert (np.diff(view.times) >= 0).all()
    lists = ([run.tolist() for run in np.split(h.items, h.offsets[1:-1])] for h in (source, view))
    return list(zip(*lists, strict=True))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("operator", OPERATORS)
def test_each_operator_does_what_it_says(operator, seed):
    pairs = augmented(seed, **dict.fromkeys(OPERATORS, 0) | {operator: 0.4, "short": 0})
    assert sum(view != history for history, view in pairs) > 30
    for history, view in pairs:
        size = max(1, int(0.4 * len(history)))
        spare = min(size, len(history) - 1)
        changed = [n for n, (old, new) in enumerate(zip(history, view, strict=False)) if old != new]
        if operator == "mask":
            assert len(view) == len(history) and [view[n] for n in changed] == [MASKED] * spare
        elif operator == "crop":
            start = history.index(view[0])
            assert view == history[start : start + len(history) - spare]
        elif operator == "reorder":
            assert sorted(view) == history and np.ptp(changed or [0]) < max(size, 2)
        elif operator == "substitute":
            assert len(changed) == size and [item % 1000 for item in view] == history
        else:
            inserted = [n for n, item in enumerate(view) if item >= 1000]
            assert [item for item in view if item < 1000] == history and len(inserted) == size
            assert all(view[n] == view[n + 1] + 1000 for n in inserted)


def test_a_short_history_is_only_substituted_or_inserted_into():
    pairs = [pair for seed in range(5) for pair in augmented(seed, short=4)]
    kinds = Counter((len(history) <= 4, max(view) >= 1000) for history, view in pairs)
    assert kinds[True, False] == 0 and min(kinds[True, True], kinds[False, False]) > 50


@pytest.mark.parametrize("method", ["item2vec", "cooccurrence"])
def test_similar_items_are_alike_and_come_from_training(demo, method):
    similar, counts = similar_items(demo, method, seed=0), demo.train_counts
    category = np.zeros(len(counts))
    for label, items in enumerate(
        map(demo.facets["category"].labelled, demo.facets["category"].labels)
    ):
        category[items] = label
    common = np.flatnonzero(counts >= 10)
    # Chance is an eighth.
    assert (category[similar[common]] == category[common, None]).mean() > 0.5
    assert (similar[common] != common[:, None]).all() and counts[similar[counts > 0]].all()


@pytest.mark.parametrize("task", ["item_contrast", "history_contrast"])
def test_a_projection_head_is_trained_and_left_out_of_the_model(demo, task):
    values = {"train.epochs": 1, f"train.{task}.weight": 0.5}
    bare, headed = (
        fit(demo, config_of(values | {f"train.{task}.head": head}).recipe) for head in (0, 8)
    )
    assert set(headed.model.state_dict()) == set(bare.model.state_dict())
    assert headed.optimizer["tasks.0.head.0.weight/square"].any()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"train.item_contrast": {"weight": 1, "groups": [["brnd"]]}}, "Did you mean 'brand'"),
        ({"train.item_contrast": {"weight": 1, "groups": [["brand"], ["brand"]]}}, "two groups"),
        ({"train.history_contrast.weight": 1, "model.name": "dssm"}, "reads histories"),
    ],
)
def test_a_task_that_cannot_work_is_refused(demo, values, message):
    with pytest.raises(ConfigError, match=message):
        fit(demo, config_of(values).recipe)
