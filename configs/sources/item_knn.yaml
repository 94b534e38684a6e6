# Items that have the same users.
_target_: recsys.sources.neighbours.ItemKnn
