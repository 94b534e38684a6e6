# The user's own items, with their rhythm of repeats.
_target_: recsys.sources.again.Again
