question: Does contrasting two views of a history help users with few events?
base: {data.name: amazon-beauty, split.name: leave_one_out}
slices: [short_history]
variants:
  item2vec: {train.history_contrast: {weight: 0.03, temperature: 0.1, sampling: inverse_activity}}
  cooccurrence: {train.history_contrast: {weight: 0.1, temperature: 0.5, head: 128, similar: cooccurrence}}
