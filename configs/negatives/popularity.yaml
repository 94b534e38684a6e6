# In proportion to events ^ exponent.
uniform: 0.0
popularity: 1.0
in_batch: 0.0
