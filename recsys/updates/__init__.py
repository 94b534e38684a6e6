"""Full and incremental updates of a published release."""
