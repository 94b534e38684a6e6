"""Losses, negative samplers and logQ."""
