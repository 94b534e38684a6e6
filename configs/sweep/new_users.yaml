# What a model leans on for users with no events, transfer included.
objectives: [new_users/recall@50]
trials: 20
params:
  model.history_dropout: {low: 0.0, high: 0.9}
  model.new_user_gate: {choices: [false, true]}
  model.mapper: {choices: [0, 256]}
  loss.temperature: {low: 0.07, high: 0.4, log: true, when: {loss.name: softmax}}
  train.epochs: {low: 2, high: 12}
