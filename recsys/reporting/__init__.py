"""Weights & Biases runs, and HTML reports."""
