# Whole users are held out, and are asked about with no history.
_target_: recsys.data.splits.HeldOutUsers
validation: 0.1
test: 0.1
