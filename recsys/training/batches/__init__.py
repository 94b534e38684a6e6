"""Turning a dataset into training steps."""
