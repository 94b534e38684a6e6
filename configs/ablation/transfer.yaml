question: Does another domain's user vector help users who have no event in this one?
# First train the source beside this project:
#   recsys init ../source --set data.name=amazon-cdr-sport && (cd ../source && dvc repro export)
base: {data.name: amazon-cdr, loss.temperature: 0.25, train.epochs: 4}
metrics: [recall@50]
variants:
  linear: {data.transfer: ../source/artifacts/validation}
  mapper: {data.transfer: ../source/artifacts/validation, model.mapper: 256}
