# Other users' positives in the same step.
uniform: 0.0
popularity: 0.0
in_batch: 1.0
