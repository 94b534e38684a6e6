# A ridge regression of each leading item on the others.
_target_: recsys.sources.ease.Ease
