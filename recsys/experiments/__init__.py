"""Sweeps, ablations, tracking and reports."""
