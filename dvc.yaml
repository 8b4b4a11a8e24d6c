# PYTHONPATH=src makes a queued experiment import its own copy of the library.
# tests/test_stage_dependencies.py checks the code in `deps` against each stage's imports. The slow
# stages list single modules, so that an edit elsewhere in a package does not rerun them.
stages:
  download:
    cmd: PYTHONPATH=src python stages/download.py
    deps:
      - stages/download.py
      - stages/source_links.py
      - stages/stage_runner.py
      - src/aspectgraph/errors.py
      - src/aspectgraph/files.py
      - src/aspectgraph/schema.py
      - src/aspectgraph/settings.py
      - src/aspectgraph/task.py
      - src/aspectgraph/data
      - src/aspectgraph/text/clauses.py
      - src/aspectgraph/text/normalization.py
      - src/aspectgraph/text/term_matching.py
      - data/citrus/reviews.csv
    params:
      - data.source
    outs:
      - data/downloaded
      - data/links/checkout: # through these two links DVC sees your own data change
          cache: false
          persist: true
      - data/links/source:
          cache: false
          persist: true

  inherit:
    cmd: PYTHONPATH=src python stages/inherit.py
    deps:
      - stages/inherit.py
      - stages/initial_inputs.py
      - stages/source_links.py
      - stages/stage_runner.py
      - src/aspectgraph/errors.py
      - src/aspectgraph/files.py
      - src/aspectgraph/schema.py
      - src/aspectgraph/settings.py
      - src/aspectgraph/task.py
      - src/aspectgraph/analysis/model_lookup.py
      - src/aspectgraph/data
      - src/aspectgraph/evaluation/metrics.py
      - src/aspectgraph/evaluation/scoring.py
      - src/aspectgraph/evaluation/tuple_metrics.py
      - src/aspectgraph/export
      - src/aspectgraph/inference
      - src/aspectgraph/models
      - src/aspectgraph/text
      - src/aspectgraph/training
    params:
      - train.initial_model
    outs:
      - data/initial
      - data/links/initial_checkout: # through these two links DVC sees your own model change
          cache: false
          persist: true
      - data/links/initial_weights:
          cache: false
          persist: true

  prepare:
    cmd: PYTHONPATH=src python stages/prepare.py
    deps:
      - stages/prepare.py
      - stages/initial_inputs.py
      - stages/stage_runner.py
      - src/aspectgraph/errors.py
      - src/aspectgraph/files.py
      - src/aspectgraph/schema.py
      - src/aspectgraph/settings.py
      - src/aspectgraph/task.py
      - src/aspectgraph/data
      - src/aspectgraph/text/clauses.py
      - src/aspectgraph/text/cues.py
      - src/aspectgraph/text/normalization.py
      - src/aspectgraph/text/pos_tagging.py
      - src/aspectgraph/text/term_matching.py
      - src/aspectgraph/training/initial_model.py
      - data/downloaded
      - data/initial
    params:
      - data
    outs:
      - data/prepared

  tag:
    cmd: PYTHONPATH=src python stages/tag.py
    deps:
      - stages/tag.py
      - stages/initial_inputs.py
      - stages/stage_runner.py
      - src/aspectgraph/errors.py
      - src/aspectgraph/files.py
      - src/aspectgraph/schema.py
      - src/aspectgraph/settings.py
      - src/aspectgraph/task.py
      - src/aspectgraph/data/storage.py
      - src/aspectgraph/text/cues.py
      - src/aspectgraph/text/hanlp
      - src/aspectgraph/text/normalization.py
      - src/aspectgraph/text/pos_tagging.py
      - src/aspectgraph/text/term_matching.py
      - src/aspectgraph/training/initial_model.py
      - data/initial
      - data/prepared/reviews.parquet
    params:
      - pos
    outs:
      - data/tagged

  graph:
    cmd: PYTHONPATH=src python stages/graph.py
    deps:
      - stages/graph.py
      - stages/initial_inputs.py
      - stages/stage_runner.py
      - src/aspectgraph/errors.py
      - src/aspectgraph/files.py
      - src/aspectgraph/schema.py
      - src/aspectgraph/settings.py
      - src/aspectgraph/task.py
      - src/aspectgraph/data/storage.py
      - src/aspectgraph/text/cues.py
      - src/aspectgraph/text/graph.py
      - src/aspectgraph/text/normalization.py
      - src/aspectgraph/text/pos_tagging.py
      - src/aspectgraph/text/term_matching.py
      - src/aspectgraph/training/initial_model.py
      - data/initial
      - data/prepared
      - data/tagged
    params:
      - cues
    outs:
      - data/graph

  encode:
    cmd: PYTHONPATH=src python stages/encode.py
    deps:
      - stages/encode.py
      - stages/initial_inputs.py
      - stages/stage_runner.py
      - src/aspectgraph/errors.py
      - src/aspectgraph/files.py
      - src/aspectgraph/schema.py
      - src/aspectgraph/settings.py
      - src/aspectgraph/task.py
      - src/aspectgraph/data/storage.py
      - src/aspectgraph/inference/batch_hook.py
      - src/aspectgraph/models/adapters.py
      - src/aspectgraph/models/encoder.py
      - src/aspectgraph/models/pretrained.py
      - src/aspectgraph/models/state_cache.py
      - src/aspectgraph/text/batching.py
      - src/aspectgraph/text/cues.py
      - src/aspectgraph/text/normalization.py
      - src/aspectgraph/text/pos_tagging.py
      - src/aspectgraph/text/term_matching.py
      - src/aspectgraph/text/windows.py
      - src/aspectgraph/training/initial_model.py
      - data/initial
      - data/prepared/reviews.parquet
    params:
      - encoder
    outs:
      - data/encoded

  splice:
    cmd: PYTHONPATH=src python stages/splice.py
    deps:
      - stages/splice.py
      - stages/initial_inputs.py
      - stages/stage_runner.py
      - src/aspectgraph/errors.py
      - src/aspectgraph/files.py
      - src/aspectgraph/schema.py
      - src/aspectgraph/settings.py
      - src/aspectgraph/task.py
      - src/aspectgraph/data/storage.py
      - src/aspectgraph/inference/batch_hook.py
      - src/aspectgraph/models/adapters.py
      - src/aspectgraph/models/encoder.py
      - src/aspectgraph/models/pretrained.py
      - src/aspectgraph/models/state_cache.py
      - src/aspectgraph/text/batching.py
      - src/aspectgraph/text/clauses.py
      - src/aspectgraph/text/cues.py
      - src/aspectgraph/text/normalization.py
      - src/aspectgraph/text/pos_tagging.py
      - src/aspectgraph/text/splicing.py
      - src/aspectgraph/text/term_matching.py
      - src/aspectgraph/text/windows.py
      - src/aspectgraph/training/initial_model.py
      - data/initial
      - data/prepared
      - data/graph
      - data/encoded
    params:
      - pos
      - splice
      - encoder
    outs:
      - data/spliced

  train:
    cmd: PYTHONPATH=src python stages/train.py
    deps:
      - stages/train.py
      - stages/initial_inputs.py
      - stages/stage_inputs.py
      - stages/stage_runner.py
      - src/aspectgraph/errors.py
      - src/aspectgraph/files.py
      - src/aspectgraph/schema.py
      - src/aspectgraph/settings.py
      - src/aspectgraph/task.py
      - src/aspectgraph/analysis/model_lookup.py
      - src/aspectgraph/data
      - src/aspectgraph/evaluation
      - src/aspectgraph/export
      - src/aspectgraph/inference
      - src/aspectgraph/models
      - src/aspectgraph/text
      - src/aspectgraph/training
      - data/initial
      - data/prepared
      - data/tagged
      - data/graph
      - data/encoded
      - data/spliced
    params:
      - data.source
      - pos
      - cues
      - encoder
      - model
      - gcn
      - train
    outs:
      - data/model
      - metrics/plots/learning_curve.json:
          cache: false

  evaluate:
    cmd: PYTHONPATH=src python stages/evaluate.py
    deps:
      - stages/evaluate.py
      - stages/initial_inputs.py
      - stages/stage_inputs.py
      - stages/stage_runner.py
      - src/aspectgraph/errors.py
      - src/aspectgraph/files.py
      - src/aspectgraph/schema.py
      - src/aspectgraph/settings.py
      - src/aspectgraph/task.py
      - src/aspectgraph/analysis/model_lookup.py
      - src/aspectgraph/data
      - src/aspectgraph/evaluation
      - src/aspectgraph/export
      - src/aspectgraph/inference
      - src/aspectgraph/models
      - src/aspectgraph/text
      - src/aspectgraph/training
      - data/initial
      - data/prepared
      - data/tagged
      - data/graph
      - data/encoded
      - data/model
    params:
      - evaluate
    outs:
      - data/predictions.parquet
      - data/found.parquet
      - metrics/aspects.json:
          cache: false
      - metrics/plots/confusion.json:
          cache: false
    metrics:
      - metrics/dev.json:
          cache: false
      - metrics/test.json:
          cache: false

  search:
    cmd: PYTHONPATH=src python stages/search.py
    deps:
      - stages/search.py
      - stages/initial_inputs.py
      - stages/stage_inputs.py
      - stages/stage_runner.py
      - src/aspectgraph/errors.py
      - src/aspectgraph/files.py
      - src/aspectgraph/schema.py
      - src/aspectgraph/settings.py
      - src/aspectgraph/task.py
      - src/aspectgraph/data
      - src/aspectgraph/evaluation/metrics.py
      - src/aspectgraph/evaluation/scoring.py
      - src/aspectgraph/evaluation/tuple_metrics.py
      - src/aspectgraph/inference
      - src/aspectgraph/models
      - src/aspectgraph/text
      - src/aspectgraph/training
      - data/initial
      - data/prepared
      - data/tagged
      - data/graph
      - data/encoded
    params:
      - encoder
      - search
    outs:
      - metrics/plots/depth.json:
          cache: false
    metrics:
      - metrics/search.json:
          cache: false

plots:
  - Learning curve:
      x: epoch
      y:
        metrics/plots/learning_curve.json: [dev_macro_f1, dev_official_f1, dev_tuple_f1]
      y_label: F1 on dev
  - Loss:
      x: epoch
      y:
        metrics/plots/learning_curve.json: [train_loss, dev_loss]
      y_label: loss
  - Confusion matrix:
      template: metrics/templates/confusion.json
      x: predicted
      y:
        metrics/plots/confusion.json: gold
  - GCN depth:
      template: metrics/templates/depth.json
      x: layers
      y:
        metrics/plots/depth.json: dev_score
