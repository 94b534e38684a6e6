# From `recsys sweep unordered`, on the default 5% validation part.
data.name: gowalla
model.user_id: true
model.hidden: 0
model.dimension: 256
loss.temperature: 0.095
train.monitor: recall@20
# The published models train on the whole training file.
split.name: given
split.validation: 0.01
