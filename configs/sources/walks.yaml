# Where walks from the history's items through their users lead, for logs with no order.
_target_: recsys.sources.neighbours.Walks
