"""Folds, metrics, slices and intervals."""
