# Events are held out at random, and histories become sets.
_target_: recsys.data.splits.RandomEvents
validation: 0.1
test: 0.1
