question: Does a small scenario gain from training jointly with the others?
base: {data.name: kuairand-pure, data.scenario: 4, data.other_scenarios: 0}
variants:
  joint: {data.other_scenarios: 1}
