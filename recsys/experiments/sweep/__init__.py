"""Optuna sweeps over any params."""
