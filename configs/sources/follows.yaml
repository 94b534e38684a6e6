# What users went on to.
_target_: recsys.sources.neighbours.Follows
