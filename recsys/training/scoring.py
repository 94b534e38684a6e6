"""From a batch to the scores that a loss sees."""

import torch
from torch import Tensor

from recsys.models.towers import TwoTower
from recsys.objectives.losses import Loss, Scores
from recsys.training.step import Batch


def score_batch(model: TwoTower, batch: Batch, loss: Loss, users: Tensor, items: Tensor) -> Scores:
    """Score [P, d] `users` against their positives and the pool, both rows of [n, d] `items`."""
    users = users * loss.scale
    priors = model.items.prior(batch.items.id_rows, batch.trends) * loss.scale
    periods = batch.periods if priors.shape[1] > 1 else 0
    positive = (users * items.index_select(0, batch.positives)).sum(1)
    positive = positive + priors.flatten().index_select(
        0, batch.positives * priors.shape[1] + periods
    )

    pool, pool_priors = (
        items.index_select(0, batch.negatives),
        priors.index_select(0, batch.negatives),
    )
    # The positive is left as it is, so that the corrected negatives estimate the rest of the sum.
    log_q = batch.log_q if loss.subtracts_log_q else batch.log_q.where(batch.log_q.isinf(), 0)
    shared = -log_q[0] if len(log_q) == 1 else torch.zeros_like(log_q[0])
    if priors.shape[1] == 1:
        negative = torch.addmm(shared + pool_priors[:, 0], users, pool.T)
    else:
        # Each position takes its period's priors, as more dimensions of the same product.
        in_period = torch.nn.functional.one_hot(batch.periods, priors.shape[1])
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
    return Scores(positive, negative, batch.draws)
