"""The Retriever, its requests, and the indexes that it searches."""
