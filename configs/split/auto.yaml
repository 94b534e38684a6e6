# given if there is a test table, else time if the log has an order, else random.
_target_: recsys.data.splits.Automatic
