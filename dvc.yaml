stages:
  check:
    desc: Validate the params, and stamp the code and the input files.
    cmd: recsys stage check
    deps: [configs, data, recsys]
    params:
      - params.yaml:
    outs:
      - artifacts/stamps

  prepare:
    cmd: recsys stage prepare
    deps: [artifacts/stamps/prepare.json]
    params:
      - data
      - split
      - configs/data/${data.name}.yaml:
      - configs/split/${split.name}.yaml:
    outs:
      - artifacts/data
      - reports/data.json: {cache: false}

  ranker:
    desc: With `mine`, it does nothing unless negatives.hard or negatives.very_hard is on.
    cmd: recsys stage ranker
    deps: [artifacts/stamps/mining.json, artifacts/data]
    outs: [artifacts/ranker]

  mine:
    cmd: recsys stage mine
    deps: [artifacts/stamps/mining.json, artifacts/data, artifacts/ranker]
    outs: [artifacts/mined]

  train:
    cmd: recsys stage train
    deps: [artifacts/stamps/train.json, artifacts/data, artifacts/mined]
    params:
      - seed
      - model
      - loss
      - negatives
      - train
      - configs/model/${model.name}.yaml:
      - configs/loss/${loss.name}.yaml:
      - configs/negatives/${negatives.name}.yaml:
    outs:
      - artifacts/model
      - reports/curves.csv: {cache: false}

  export:
    desc: Train up to each cutoff, and fit the sources and the blend.
    cmd: recsys stage export
    deps: [artifacts/stamps/export.json, artifacts/data, artifacts/mined, artifacts/model]
    params: [sources, blend, release]
    outs: [artifacts/validation, artifacts/snapshot, artifacts/export]

  index:
    cmd: recsys stage index
    deps:
      - artifacts/stamps/all.json
      - artifacts/stamps/index.json
      - artifacts/data
      - artifacts/snapshot
      - artifacts/export
    params:
      - index
      - configs/index/${index.name}.yaml:
    outs: [artifacts/index]

  evaluate:
    cmd: recsys stage evaluate
    deps:
      - artifacts/stamps/all.json
      - artifacts/data
      - artifacts/validation
      - artifacts/snapshot
      - artifacts/index/snapshot
    params: [evaluate]
    outs:
      - artifacts/details.json
      - artifacts/tested
      - reports/recall_at_k.csv: {cache: false}
      - reports/metrics.json: {cache: false}
    metrics:
      - reports/summary.json: {cache: false}

  report:
    cmd: recsys stage report
    deps:
      - artifacts/stamps/all.json
      - artifacts/details.json
      - artifacts/index/snapshot
      - artifacts/model
      - reports/curves.csv
      - reports/data.json
      - reports/metrics.json
    outs:
      - reports/report.html: {cache: false}

  publish:
    desc: Store the release in releases/, and serve it if it passes the gate.
    cmd: recsys stage publish
    deps:
      - artifacts/stamps/publish.json
      - artifacts/export
      - artifacts/index/export
      - artifacts/tested
      - reports/report.html
    outs:
      # persist keeps DVC's run cache from standing in for the publishing.
      - artifacts/published.json: {persist: true}
      - reports/gate.json: {cache: false, persist: true}

plots:
  - training loss: {x: epoch, y: {reports/curves.csv: loss}}
  - validation: {x: epoch, y: {reports/curves.csv: monitored}}
  - recall against k: {x: k, y: {reports/recall_at_k.csv: [model, tower, best_baseline]}}
