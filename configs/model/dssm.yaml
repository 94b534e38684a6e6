# No history: ids and features alone.
_target_: recsys.models.config.NoHistory
