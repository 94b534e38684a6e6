# exact for a small catalogue, else hnsw, and ivf for the largest.
_target_: recsys.retrieval.indexes.Automatic
