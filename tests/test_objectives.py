"""Losses, samplers and logQ against plainly written references."""

import math

import numpy as np
import pytest
import torch

from recsys.objectives.losses import Pointwise, Scores, Softmax, TripletHinge, TripletLogistic
from recsys.objectives.negatives import NegativeSampler, NegativesConfig
from recsys.objectives.positives import draw_copies, sampling_rates
from recsys.objectives.streaming import GapEstimate, StreamSampler

MIXES = {
    "uniform": {"uniform": 1, "popularity": 0},
    "popularity": {"uniform": 0, "popularity": 1},
    "in_batch": {"uniform": 0, "popularity": 0, "in_batch": 1},
    "all": {"uniform": 1, "popularity": 2, "in_batch": 1},
}
TRUTH = 1 / np.arange(1, 61) / (1 / np.arange(1, 61)).sum()


def value(loss, positive, negatives, draws=None):
    negative = torch.tensor([[*negatives, -math.inf]]) * loss.scale
    draws = torch.tensor([*(draws or [1] * len(negatives)), 0])
    return float(loss(Scores(torch.tensor([positive]) * loss.scale, negative, draws)))


@pytest.mark.parametrize("count", [1, 7])
def test_pairwise_and_pointwise_formulas(count):
    def log_sigmoid(x):
        return math.log(1 / (1 + math.exp(-x)))

    hinge = TripletHinge(margin=0.3, negatives_per_positive=count)
    assert value(hinge, 0.5, [0.4]) == pytest.approx(0.2)
    assert value(hinge, 0.9, [0.4]) == 0
    logistic = TripletLogistic(sigma=5, negatives_per_positive=count)
    assert value(logistic, 0.5, [0.4]) == pytest.approx(math.log(1 + math.exp(5 * (0.4 - 0.5))))
    pointwise = Pointwise(sharpness=4, bias=-1, negatives_per_positive=count)
    expected = -log_sigmoid(4 * 0.5 - 1) - count * log_sigmoid(-(4 * 0.4 - 1))
    assert value(pointwise, 0.5, [0.4]) == pytest.approx(expected)


def test_sampled_negatives_follow_the_draws_and_skip_masked_ones():
    torch.manual_seed(0)
    hinge = TripletHinge(margin=0, negatives_per_positive=20_000)
    assert value(hinge, 0.0, [1.0, 0.0, -math.inf], [3, 1, 9]) == pytest.approx(0.75, abs=0.02)
    assert value(hinge, 0.0, [-math.inf]) == 0


def test_softmax_matches_cross_entropy_and_its_gradient():
    torch.manual_seed(0)
    logits, weights = torch.randn(6, 9) * 3, torch.rand(6)
    logits[:, -1] = logits[2, 3] = logits[4, 1:] = -math.inf
    ours, theirs = logits.clone().requires_grad_(), logits.clone().requires_grad_()
    found = Softmax(temperature=1)(Scores(ours[:, 0].clone(), ours[:, 1:].clone(), torch.ones(8)))
    expected = torch.nn.functional.cross_entropy(theirs, torch.zeros(6).long(), reduction="none")
    (found @ weights).backward()
    (expected @ weights).backward()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(ours.grad, theirs.grad)


def pools(sampler, steps):
    rng = np.random.default_rng(0)
    for _ in range(steps):
        positives = rng.choice(60, 64, p=TRUTH)
        yield positives, sampler.sample(rng, positives, np.arange(64) // 16)


def make_sampler(mix):
    if mix == "stream":
        estimate = GapEstimate.from_counts(np.ones(60))
        sampler = StreamSampler(NegativesConfig(count=8), np.arange(60), estimate)
        list(pools(sampler, 300))
        return sampler
    return NegativeSampler(NegativesConfig(count=40, **MIXES[mix]), TRUTH * 1000)


@pytest.mark.parametrize("mix", [*MIXES, "stream"])
def test_q_is_the_chance_of_being_in_the_pool(mix):
    """Weighting each pooled item by 1 / Q then counts every item once, on average."""
    total = np.zeros(60)
    for _, pool in pools(make_sampler(mix), 4000):
        total[pool.items] += np.exp(-pool.log_q[0])
    assert total / 4000 == pytest.approx(np.ones(60), abs=0.15)


@pytest.mark.parametrize("mix", ["popularity", "in_batch", "all"])
def test_log_q_restores_the_true_distribution(mix):
    def divergence(corrected):
        logits = torch.zeros(60, requires_grad=True)
        optimizer = torch.optim.Adam([logits])
        for step, (positives, pool) in enumerate(pools(make_sampler(mix), 600)):
            optimizer.param_groups[0]["lr"] = 0.05 * (1 - step / 600)
            log_q = torch.from_numpy(pool.log_q).expand(4, -1).repeat_interleave(16, 0)
            negative = logits[pool.items] - (log_q if corrected else log_q.where(log_q.isinf(), 0))
            negative = negative.masked_fill(
                torch.from_numpy(positives[:, None] == pool.items), -math.inf
            )
            negative = torch.nn.functional.pad(negative, (0, 1), value=-math.inf)
            optimizer.zero_grad()
            Softmax(temperature=1)(Scores(logits[positives], negative, None)).mean().backward()
            optimizer.step()
        return float(TRUTH @ (np.log(TRUTH) - logits.detach().log_softmax(0).numpy()))

    assert divergence(corrected=True) < 0.004
    assert divergence(corrected=False) > 0.04


def test_draws_follow_the_mix_and_skip_untrained_items():
    config = NegativesConfig(count=100_000, uniform=1, popularity=3, exponent=0.75)
    pool = NegativeSampler(config, np.array([16.0, 0, 1])).sample(
        np.random.default_rng(0), np.array([0]), np.array([0])
    )
    assert pool.items.tolist() == [0, 2]
    assert pool.draws[0] / 100_000 == pytest.approx(0.25 / 2 + 0.75 * 8 / 9, abs=0.005)


def test_resampling_flattens_frequencies_and_keeps_the_total():
    counts = np.array([900, 100, 0])
    rates = sampling_rates(counts, 0.5)
    assert (rates * counts).tolist() == pytest.approx([750, 250, 0])
    assert draw_copies(
        np.random.default_rng(0).random(10_000), np.full(10_000, 2.5)
    ).mean() == pytest.approx(2.5, abs=0.02)
