question: Do the new-user gate and hidden histories help users with few events or none?
base: {data.name: kuairand-pure}
slices: [new_users, short_history]
variants:
  gate: {model.new_user_gate: true}
  no_history_dropout: {model.history_dropout: 0}
