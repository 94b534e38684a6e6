# The latest events are held out, at the same two moments for every user.
_target_: recsys.data.splits.GlobalTime
validation: 0.1
test: 0.1
