# The last few percent, for a log with no order.
objectives: [recall@20]
trials: 12
params:
  model.user_id: {choices: [false, true]}
  model.hidden: {choices: [0, 128]}
  model.dimension: {choices: [128, 256]}
  loss.temperature: {low: 0.06, high: 0.15, log: true, when: {loss.name: softmax}}
  train.learning_rate: {low: 0.002, high: 0.012, log: true}
  train.epochs: {choices: [15, 24]}
starts:
  - {model.user_id: true, model.hidden: 0}
  - {model.user_id: true, model.hidden: 0, loss.temperature: 0.1}
  - {model.user_id: true, model.hidden: 0, loss.temperature: 0.095, model.dimension: 256}
  - {model.user_id: true, model.hidden: 0, loss.temperature: 0.095, train.epochs: 24}
