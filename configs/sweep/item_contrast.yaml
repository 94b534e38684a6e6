# The contrastive task between views of an item.
objectives: [recall@50]
trials: 20
params:
  train.item_contrast.weight: {low: 0.03, high: 3.0, log: true}
  train.item_contrast.temperature: {low: 0.07, high: 0.5, log: true}
  train.item_contrast.augmentation: {choices: [dropout, mask, complementary, correlated]}
  train.item_contrast.dropout: {choices: [split, 0.1, 0.3]}
  train.item_contrast.sampling: {choices: [uniform, inverse_exposure]}
  train.item_contrast.head: {choices: [0, 128]}
