# The Pareto front of overall recall against recall on tail items.
objectives: [recall@50, tail/recall@50]
params:
  loss.name: {choices: [softmax]}
  loss.temperature: {low: 0.04, high: 0.3, log: true, when: {loss.name: softmax}}
  loss.log_q: {choices: [true, false], when: {loss.name: softmax}}
  train.resample: {low: 0.0, high: 1.0}
shares: [negatives.uniform, negatives.popularity]
