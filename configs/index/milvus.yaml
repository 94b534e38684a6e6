# Milvus Lite, or the cluster at index.uri. Needs the milvus extra.
_target_: recsys.retrieval.other_indexes.Milvus
