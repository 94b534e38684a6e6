# attention if histories have an order, else pooling.
_target_: recsys.models.config.Automatic
