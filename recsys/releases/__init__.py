"""A release's life: its files, the store, publishing, edits and removals."""
