question: What helps items that have tags and no events?
base: {data.name: citeulike-a, split.name: items, train.item_contrast.weight: 0}
slices: [warm, cold, among_cold]
metrics: [recall@50]
variants:
  default: {train.item_contrast.weight: auto}
  tuned:
    model.dimension: 512
    model.content_prior: true
    model.feature_dropout: 0.2
    loss.temperature: 0.11
    negatives.count: 2048
    train.epochs: 12
    train.batch_size: 4096
    train.learning_rate: 0.003
    train.item_contrast: {weight: 0.5, temperature: 0.15}
