# The contrastive task between views of a history.
objectives: [short_history/recall@50]
trials: 20
params:
  train.history_contrast.weight: {low: 0.01, high: 0.5, log: true}
  train.history_contrast.temperature: {low: 0.07, high: 1.0, log: true}
  train.history_contrast.mask: {low: 0.0, high: 0.7}
  train.history_contrast.crop: {low: 0.0, high: 0.7}
  train.history_contrast.short: {choices: [0, 4, 12]}
  train.history_contrast.sampling: {choices: [uniform, inverse_activity]}
  train.history_contrast.similar: {choices: [item2vec, cooccurrence]}
  train.history_contrast.head: {choices: [0, 128]}
