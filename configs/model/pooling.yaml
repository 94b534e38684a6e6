# The mean of the history's item vectors.
_target_: recsys.models.config.Pooling
