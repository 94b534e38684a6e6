# Binary classification of each pair.
_target_: recsys.objectives.losses.Pointwise
