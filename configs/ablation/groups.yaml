question: Do group embeddings serve new users better than the user tower does?
# No held-out user has a history, so the encoder of histories is the cheap one.
base: {data.name: ml-1m, split.name: users, model.name: pooling, train.epochs: 4}
variants:
  groups:
    model.groups:
      {users: [gender, age, occupation], items: [genres], min_users: 100, popularity: 1.5, epochs: 4}
  no_history_dropout: {model.history_dropout: 0}
