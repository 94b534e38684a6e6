# The tower alone is served. The other sources are only baselines.
_target_: recsys.blend.config.BlendConfig
