# FAISS, scoring every item.
_target_: recsys.retrieval.indexes.Exact
