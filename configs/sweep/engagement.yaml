# How far a new item's predicted engagement is trusted. Use it with the `items` split.
objectives: [among_cold/recall@50]
trials: 9
params:
  model.engagement: {choices: [predicted]}
  model.engagement_confidence: {low: 2.0, high: 500.0, log: true}
  model.id_dropout: {low: 0.05, high: 0.7}
