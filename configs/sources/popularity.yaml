# The items with most positives of all time.
_target_: recsys.sources.popular.Popularity
