# data.test and, optionally, data.validation hold the held-out events.
_target_: recsys.data.splits.Given
