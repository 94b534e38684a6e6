# The loss with its own knob, the negative mix and the learning rate.
objectives: [ndcg@10]
params:
  loss.name: {choices: [softmax, triplet_hinge, triplet_logistic, pointwise]}
  loss.temperature: {low: 0.04, high: 0.3, log: true, when: {loss.name: softmax}}
  loss.margin: {low: 0.05, high: 1.0, log: true, when: {loss.name: triplet_hinge}}
  loss.sigma: {low: 3.0, high: 30.0, log: true, when: {loss.name: triplet_logistic}}
  loss.sharpness: {low: 3.0, high: 30.0, log: true, when: {loss.name: pointwise}}
  train.learning_rate: {low: 0.001, high: 0.015, log: true}
shares: [negatives.uniform, negatives.popularity, negatives.in_batch]
starts:
  - {loss.name: softmax}
