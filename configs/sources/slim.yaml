# A ridge regression of each item on its nearest, for logs with no order and more items than EASE covers.
_target_: recsys.sources.slim.Slim
