# What shares a basket.
_target_: recsys.sources.neighbours.Basket
