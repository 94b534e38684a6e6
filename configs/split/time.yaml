# The latest events are held out, at the same two moments for every user.
_target_: recsys.data.splits.GlobalTime
