question: Do mined hard negatives help?
base: {data.name: kuairand-pure}
variants:
  hard: {negatives.hard: 0.05}
  very_hard: {negatives.very_hard: 0.05}
  band: {negatives.hard: 0.1, negatives.mining.source: band}
