# Cross-entropy over the positive and every shared negative, with logQ.
_target_: recsys.objectives.losses.Softmax
