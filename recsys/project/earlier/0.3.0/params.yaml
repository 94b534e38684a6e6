# A section picks a file of configs/ with `name`, and may override its keys.
# `auto` follows the shape of the data. Every key is listed in docs/params.md.
seed: 0

data:
  name: demo  # simulated; or files, or a public set of configs/data such as ml-100k

split:
  name: auto  # or time, leave_one_out, random, given, items, users

model:
  name: auto  # or attention, pooling, dssm
  dimension: auto
  max_length: auto
  dropout: auto

loss:
  name: softmax  # temperature; or triplet_hinge (margin), triplet_logistic (sigma), pointwise

negatives:
  name: mixed  # or uniform, popularity, in_batch; those three are also weights that you can set
  count: auto
  hard: 0  # weights of hard negatives, from a funnel log or mined
  very_hard: 0

train:
  epochs: auto
  batch_size: auto
  learning_rate: auto
  threads: 2

sources: auto  # every file of configs/sources that suits the data; or a list of them

blend:
  name: auto  # or linear; none serves the tower alone

index:
  name: auto  # or exact, hnsw, ivf, ivf_pq

evaluate:
  ks: [10, 20, 50]

release:
  refit: true  # train on the held-out events too, before testing and before serving

tracking:
  project: recsys
