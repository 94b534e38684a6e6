# How much hard negatives weigh, and where they come from. Use it on a log of exposures.
objectives: [recall@50]
trials: 9
params:
  negatives.hard: {low: 0.01, high: 1.0, log: true}
  negatives.very_hard: {choices: [0.0, 0.02, 0.1]}
  negatives.hard_count: {choices: [2, 8]}
  negatives.mining.source: {choices: [ranker, band]}
