"""Public data sets, their converters, and the simulated demo."""
