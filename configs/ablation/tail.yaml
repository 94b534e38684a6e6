question: How much tail recall can be had for 2% of overall recall, and what does contrast add?
base: {data.name: amazon-beauty, split.name: leave_one_out, train.item_contrast.weight: 0}
slices: [tail]
metrics: [recall@50]
variants:
  penalty_0.02: {model.popularity_penalty: 0.02}
  penalty_0.06: {model.popularity_penalty: 0.06}
  contrast_and_penalty_0.05:
    model.popularity_penalty: 0.05
    train.item_contrast: &contrast {weight: 1, augmentation: correlated, dropout: 0.1, temperature: 0.3}
  contrast_and_penalty_0.06: {model.popularity_penalty: 0.06, train.item_contrast: *contrast}
