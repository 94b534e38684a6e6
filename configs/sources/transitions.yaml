# How often an item came after the history's latest ones, for next-item splits.
_target_: recsys.sources.neighbours.Transitions
