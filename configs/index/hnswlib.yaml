# hnswlib's graph index. Needs the hnswlib extra.
_target_: recsys.retrieval.other_indexes.Hnswlib
