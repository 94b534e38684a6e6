# FAISS's graph index.
_target_: recsys.retrieval.indexes.Hnsw
