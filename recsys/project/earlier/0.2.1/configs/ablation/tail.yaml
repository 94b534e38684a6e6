question: How much tail recall can be had for 2% of overall recall, and what does contrast add?
base: {data.name: amazon-beauty, split.name: leave_one_out, train.item_contrast.weight: 0}
slices: [tail]
metrics: [recall@50]
variants:
  penalty: {model.popularity_penalty: 0.02}
  contrast_and_penalty:
    model.popularity_penalty: 0.058
    train.item_contrast: {weight: 1, augmentation: correlated, dropout: 0.1, temperature: 0.3}
