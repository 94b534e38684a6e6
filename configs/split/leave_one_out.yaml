# The published protocol: each user's last event tests, and the one before validates.
_target_: recsys.data.splits.LeaveOneOut
