# Held to the hinge loss.
objectives: [ndcg@10]
params:
  loss.name: {choices: [triplet_hinge]}
  loss.margin: {low: 0.05, high: 1.0, log: true, when: {loss.name: triplet_hinge}}
  train.learning_rate: {low: 0.001, high: 0.015, log: true}
shares: [negatives.uniform, negatives.popularity, negatives.in_batch]
