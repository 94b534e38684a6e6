# Half from the whole catalogue, half by popularity.
uniform: 0.5
popularity: 0.5
in_batch: 0.0
