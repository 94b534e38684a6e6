# From the space of `recsys sweep accuracy`, on validation.
data.name: amazon-beauty
split.name: leave_one_out
model.blocks: 3
model.heads: 4
model.dropout: 0.35
negatives.count: 3072
train.learning_rate: 0.0025
train.epochs: 24
data.item_features: {}
