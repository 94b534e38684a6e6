# The last few percent, for a log with an order.
objectives: [ndcg@10]
trials: 12
params:
  model.blocks: {choices: [1, 2, 3]}
  model.heads: {choices: [2, 4, 8]}
  model.dropout: {low: 0.1, high: 0.5}
  loss.temperature: {low: 0.06, high: 0.1, log: true, when: {loss.name: softmax}}
  negatives.count: {choices: [1024, 2048, 3072]}
  train.learning_rate: {low: 0.0015, high: 0.008, log: true}
  train.epochs: {choices: [16, 24]}
starts:
  - {negatives.count: 3072, train.learning_rate: 0.0025, loss.temperature: 0.08}
  - {negatives.count: 3072, train.learning_rate: 0.0025, model.heads: 4, train.epochs: 24}
  - {negatives.count: 2048, train.learning_rate: 0.003, model.blocks: 3, model.heads: 4, model.dropout: 0.3}
  - {negatives.count: 3072, train.learning_rate: 0.0025, model.blocks: 3, model.heads: 4, model.dropout: 0.35, train.epochs: 24}
