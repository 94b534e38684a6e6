# What is trending, at six speeds.
_target_: recsys.sources.popular.Trending
