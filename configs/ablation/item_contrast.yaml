question: Does contrasting two views of an item help the tail?
base: {data.name: amazon-beauty, split.name: leave_one_out, train.item_contrast.weight: 0}
slices: [tail]
variants:
  dropout: {train.item_contrast.weight: 0.3}
  mask: {train.item_contrast: {weight: 0.3, augmentation: mask, dropout: 0.3, sampling: inverse_exposure}}
  correlated: {train.item_contrast: {weight: 1, augmentation: correlated, dropout: 0.1, temperature: 0.3}}
