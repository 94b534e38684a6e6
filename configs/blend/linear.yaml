# The same, without its network.
_target_: recsys.blend.config.Learned
hidden: 0
