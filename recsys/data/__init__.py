"""The prepared dataset: histories, features and splits."""
