# `configure` composes conf/ and params.yaml into a config.yaml per experiment, with a section for
# each stage: its settings and a hash of its code. A stage watches its section's hash.
stages:
  configure:
    foreach: ${experiments}
    do:
      cmd: knnlab stage configure ${key}
      always_changed: true
      outs:
        - data/stages/${key}/config.yaml
        - data/stages/${key}/watched.json

  prepare:
    foreach: ${experiments}
    do:
      cmd: knnlab stage prepare ${key}
      params:
        - data/stages/${key}/watched.json: [prepare]
      deps:
        - ${item.data.path}
      outs:
        - data/stages/${key}/prepared.parquet
        - data/stages/${key}/checksums/prepare.json

  featurize:
    foreach: ${experiments}
    do:
      cmd: knnlab stage featurize ${key}
      params:
        - data/stages/${key}/watched.json: [featurize]
      deps:
        - data/stages/${key}/prepared.parquet
      outs:
        - data/stages/${key}/features.parquet
        - data/stages/${key}/checksums/featurize.json
      plots:
        - results/${key}/plots/data

  split:
    foreach: ${experiments}
    do:
      cmd: knnlab stage split ${key}
      params:
        - data/stages/${key}/watched.json: [split]
      deps:
        - data/stages/${key}/features.parquet
      outs:
        - data/stages/${key}/split.parquet
        - data/stages/${key}/checksums/split.json

  train:
    foreach: ${experiments}
    do:
      cmd: knnlab stage train ${key}
      params:
        - data/stages/${key}/watched.json: [train]
      deps:
        - data/stages/${key}/prepared.parquet
        - data/stages/${key}/features.parquet
        - data/stages/${key}/split.parquet
      outs:
        - data/stages/${key}/trained  # predictions of held-out rows: the source of every score
        - data/stages/${key}/model  # refitted on all labelled rows: the one to use
        - data/stages/${key}/checksums/train.json

  evaluate:
    foreach: ${experiments}
    do:
      cmd: knnlab stage evaluate ${key}
      params:
        - data/stages/${key}/watched.json: [evaluate]
      deps:
        - data/stages/${key}/features.parquet
        - data/stages/${key}/split.parquet
        - data/stages/${key}/trained
      outs:
        - data/stages/${key}/result
        - data/stages/${key}/checksums/evaluate.json
      metrics:
        - results/${key}/metrics.json:
            cache: false
      plots:
        - results/${key}/plots/model

  # Always runs, because a skipped or restored stage logs nothing and the store may have changed.
  track:
    cmd: knnlab stage track
    always_changed: true
    deps:
      - results
