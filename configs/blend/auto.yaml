# A small learned model over every source's signals.
_target_: recsys.blend.config.Learned
