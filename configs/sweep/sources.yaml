# The sources and the blend. The towers are trained once, and each trial measures what is served.
objectives: [ndcg@10]
params:
  sources.ease.penalty: {low: 10.0, high: 1000.0, log: true}
  sources.item_knn: {choices: [true, false]}
  sources.follows.steps: {low: 1, high: 10}
  blend.hidden: {choices: [0, 16, 32]}
  blend.penalty: {low: 0.2, high: 5.0, log: true}
trials: 20
