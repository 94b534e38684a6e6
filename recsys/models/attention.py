"""Causal attention over packed rows, with a learned bias."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

STRIP = 64
"""Queries that share a matrix product. Fewer would skip more masked work, in slower products."""


@dataclass
class Bias:
    """The two terms that are added to the attention scores of R rows of W slots."""

    by_distance: Tensor
    """[heads, W, W], with -inf towards later slots."""
    by_history: Tensor
    """[R, 1, W, W]: -inf towards the row's earlier histories, and else 0."""

    @classmethod
    def of(cls, by_distance: Tensor, places: Tensor) -> Bias:
        """From a [heads, distances] table, and each slot's [R, W] place in its history."""
        if torch.is_autocast_enabled(places.device.type):
            by_distance = by_distance.to(torch.get_autocast_dtype(places.device.type))
        width = places.shape[1]
        slots = torch.arange(width, device=places.device)
        distances = slots[:, None] - slots
        known = distances.clamp(0, by_distance.shape[1] - 1).flatten()
        learned = by_distance.index_select(1, known).view(-1, width, width)
        before = torch.where(distances > 0, by_distance.new_full((), -torch.inf), 0)
        before_start = before.index_select(0, (slots - places).flatten())
        return cls(learned + before.T, before_start.view(-1, 1, width, width))

    @cached_property
    def whole(self) -> Tensor:
        """[R, heads, W, W] their sum, which the blocks share."""
        return self.by_distance + self.by_history


def attend(projected: Tensor, bias: Bias) -> Tensor:
    """[R, W, 3, heads, e] queries, keys and values to [R * W, heads * e]."""
    if not projected.is_cpu or not torch.is_grad_enabled() or torch.compiler.is_exporting():
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        heads = scaled_dot_product_attention(query, key, value, bias.whole)
        # A reshape would depend on the kernel's strides, which the ONNX exporter changes.
        return torch.cat(heads.unbind(1), dim=2).flatten(0, 1)
    return _InStrips.apply(projected, bias.by_distance, bias.by_history).flatten(2).flatten(0, 1)


class _InStrips(torch.autograd.Function):
    """Each strip of queries meets only the keys up to its own end.

    The CPU's fused kernel has no gradient for a bias, and its fallback computes the masked half.
    """

    @staticmethod
    def forward(ctx: Any, projected: Tensor, by_distance: Tensor, by_history: Tensor) -> Tensor:
        width = projected.shape[1]
        ctx.strips = list(pairwise([*range(0, max(width - STRIP // 2, 1), STRIP), width]))
        ctx.scale = projected.shape[-1] ** -0.5
        by_head = projected.permute(2, 0, 3, 1, 4).clone(memory_format=torch.contiguous_format)
        query, key, value = by_head
        query.mul_(ctx.scale)
        mixed, ctx.softmaxes = torch.empty_like(projected[:, :, 0]), []
        for start, stop in ctx.strips:
            scores = query[:, :, start:stop] @ key[:, :, :stop].mT
            scores.add_(by_distance[:, start:stop, :stop]).add_(by_history[:, :, start:stop, :stop])
            with torch.enable_grad():
                shares = scores.requires_grad_().softmax(-1)
            ctx.softmaxes.append((scores, shares))
            mixed[:, start:stop] = (shares @ value[:, :, :stop]).transpose(1, 2)
        ctx.save_for_backward(by_head)
        return mixed

    @staticmethod
    def backward(ctx: Any, to_mixed: Tensor) -> tuple[Tensor, Tensor, None]:
        """`to_x` is the gradient of x."""
        [by_head] = ctx.saved_tensors
        query, key, value = by_head
        to_query, to_key, to_value = to_by_head = torch.zeros_like(by_head)
        _, width, heads, _ = to_mixed.shape
        to_bias = to_mixed.new_zeros(heads, width, width)
        for (start, stop), (scores, shares) in zip(ctx.strips, ctx.softmaxes, strict=True):
            to_strip = to_mixed[:, start:stop].transpose(1, 2).contiguous()
            to_shares = to_strip @ value[:, :, :stop].mT
            [to_scores] = torch.autograd.grad(shares, scores, to_shares)
            to_bias[:, start:stop, :stop] = to_scores.sum(0)
            to_query[:, :, start:stop].add_(to_scores @ key[:, :, :stop], alpha=ctx.scale)
            to_key[:, :, :stop].add_(to_scores.mT @ query[:, :, start:stop])
            to_value[:, :, :stop].add_(shares.mT @ to_strip)
        return to_by_head.permute(1, 3, 0, 2, 4), to_bias, None
