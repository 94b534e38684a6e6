# What a model leans on for items with no events. Use it with the `items` split.
objectives: [among_cold/recall@50]
trials: 20
params:
  model.dimension: {choices: [128, 256, 512]}
  model.id_dropout: {low: 0.05, high: 0.6}
  model.feature_dropout: {low: 0.0, high: 0.5}
  model.content_prior: {choices: [false, true]}
  train.item_contrast.weight: {low: 0.0, high: 1.0}
  train.learning_rate: {low: 0.001, high: 0.01, log: true}
