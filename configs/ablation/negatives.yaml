question: How does each source of negatives compare with the mix?
base: {negatives.uniform: 0.5, negatives.popularity: 0.5, negatives.in_batch: 0}
variants:
  uniform: {negatives.uniform: 1, negatives.popularity: 0}
  popularity: {negatives.uniform: 0, negatives.popularity: 1}
  in_batch: {negatives.uniform: 0, negatives.popularity: 0, negatives.in_batch: 1}
