# Whole items are held out, and with them some events of the other items.
_target_: recsys.data.splits.HeldOutItems
validation: 0.1
test: 0.2
