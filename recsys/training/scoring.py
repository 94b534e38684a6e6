"""From a batch to its scores, and to its loss."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from recsys.models.towers import TwoTower
from recsys.objectives.losses import Loss, Scores
from recsys.training.batches.step import Batch
from recsys.training.config import Recipe

NOT_YET = -1e4
"""The logit of a negative that did not exist yet. It is finite, as it is multiplied by zeros."""


def batch_loss(model: TwoTower, batch: Batch, recipe: Recipe) -> Tensor:
    """The weighted loss of the positions, with each kind of negative at its share."""
    items = model.items(batch.items)
    easy, *hard = score_batch(model, batch, recipe.loss, model.users(batch.users, items), items)
    losses = easy_losses = recipe.loss(easy)
    for scores, share in zip(hard, recipe.negatives.hard_shares.values(), strict=False):
        # Where a position has no such negative, the easy ones keep the share.
        has_any = scores.negative.isfinite().any(1)
        losses = losses + share * has_any * (recipe.loss(scores) - easy_losses)
    return (losses * batch.weights).sum()


def score_batch(
    model: TwoTower, batch: Batch, loss: Loss, users: Tensor, items: Tensor
) -> list[Scores]:
    """Score [P, d] `users` against rows of [n, d] `items`: the pool, then each hard block."""
    users = users * loss.scale
    priors = model.items.prior(batch.items, batch.trends) * loss.scale
    periods = batch.periods if priors.shape[1] > 1 else torch.zeros_like(batch.periods)

    def score(rows: Tensor) -> Tensor:
        """[P, H] rows to their scores, each at its position's period."""
        vectors = items.index_select(0, rows.flatten()).view(*rows.shape, -1)
        cells = (rows * priors.shape[1] + periods[:, None]).flatten()
        own_priors = priors.flatten().index_select(0, cells).view_as(rows)
        return (users[:, None] * vectors).sum(2) + own_priors

    positive = score(batch.positives[:, None])[:, 0]
    pool = items.index_select(0, batch.negatives)
    pool_priors = priors.index_select(0, batch.negatives)
    # The positive is left as it is, so that the corrected negatives estimate the rest of the sum.
    log_q = batch.log_q if loss.subtracts_log_q else batch.log_q.where(batch.log_q.isinf(), 0)
    shared = -log_q[0] if len(log_q) == 1 else torch.zeros_like(log_q[0])
    if priors.shape[1] == 1:
        negative = torch.addmm(shared + pool_priors[:, 0], users, pool.T)
    else:
        # Each position takes its period's priors, as more dimensions of the same product.
        is_early = torch.arange(priors.shape[1], device=pool.device) < batch.arrivals[:, None]
        pool_priors = pool_priors.masked_fill(is_early, NOT_YET)
        in_period = one_hot(batch.periods, priors.shape[1])
        wide_users, wide_pool = torch.cat([users, in_period], 1), torch.cat([pool, pool_priors], 1)
        negative = torch.addmm(shared, wide_users, wide_pool.T)

    if model.repeat_boost is not None:
        boosts = model.repeat_boost(batch.repeat_inputs) * loss.scale
        width = negative.shape[1]
        rows, columns = batch.repeat_cells // width, batch.repeat_cells % width
        positive = positive.index_add(0, rows, boosts * (columns == width - 1))
        flat = negative.flatten().index_add(0, batch.repeat_cells, boosts.to(negative.dtype))
        negative = flat.view_as(negative)
    # Hidden from autograd, which would copy the matrix: no loss has a gradient at -inf.
    if len(log_q) > 1:
        negative.data.sub_(log_q.to(negative.dtype).index_select(0, batch.users.profile_of))
    negative.data.view(-1).index_fill_(0, batch.masked, -torch.inf)
    scores = [Scores(positive, negative, batch.draws)]
    for rows in batch.hard:
        block = score(rows.clamp(min=0)).masked_fill(rows < 0, -torch.inf)
        draws = pad(torch.ones_like(rows[0]), (0, 1))
        scores.append(Scores(positive, pad(block, (0, 1), value=-torch.inf), draws))
    return scores
