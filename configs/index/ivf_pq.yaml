# ivf over compressed vectors, whose candidates are then scored exactly.
_target_: recsys.retrieval.indexes.IvfPq
