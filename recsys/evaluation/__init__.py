"""Metrics, slices, baselines and intervals."""
