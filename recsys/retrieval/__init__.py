"""Releases, indexes and the Retriever."""
