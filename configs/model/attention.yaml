# Causal self-attention over the history.
_target_: recsys.models.config.Attention
