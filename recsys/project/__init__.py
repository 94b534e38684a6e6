"""A project's files: making, editing, checking and upgrading them."""
