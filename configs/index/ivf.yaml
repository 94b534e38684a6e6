# FAISS, scoring the items of the nearest clusters.
_target_: recsys.retrieval.indexes.Ivf
