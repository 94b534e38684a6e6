"""Sweeps, ablations and the dashboard."""
