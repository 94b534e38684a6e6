question: Do the neighbours' rejected candidates, or history contrast, help what is served on later events?
base: {data.name: amazon-beauty, split.name: time, blend.name: auto}
slices: [short_history]
variants:
  hard: {negatives.hard: 0.1, negatives.mining.source: neighbours}
  very_hard: {negatives.very_hard: 0.05, negatives.mining.source: neighbours}
  history_contrast: {train.history_contrast: {weight: 0.03, temperature: 0.1, sampling: inverse_activity}}
