# Run from the project root: dvc repro benchmarks/dvc.yaml
# A run is retrained only if its settings, its data or `behaviour` differ from its record.
stages:
  train_runs:
    foreach: ${sources}
    do:
      cmd: PYTHONPATH=../src python train_runs.py ${item}
      deps:
        - ../src/aspectgraph/settings.py # the default settings
      params:
        - behaviour
        - seeds
        - common
        - tables
      outs:
        - results/runs/${item}.jsonl:
            cache: false
            persist: true

  summarise_runs:
    cmd: PYTHONPATH=../src python summarise_runs.py
    deps:
      - summarise_runs.py
      - run_records.py
      - ../src/aspectgraph/evaluation/bootstrap.py
      - results/runs
    params:
      - tables
    outs:
      - results/tables.json:
          cache: false

  # The measure_* stages are frozen, so `dvc repro` skips them. They are slow, and timings require an
  # idle machine.
  measure_engine_parity:
    cmd: PYTHONPATH=../src python measure_engine_parity.py
    frozen: true
    outs:
      - results/engine_parity.json:
          cache: false

  measure_speed:
    cmd: PYTHONPATH=../src python measure_speed.py
    frozen: true
    outs:
      - results/speed:
          cache: false
          persist: true # a run writes float32.json or bfloat16.json, depending on the processor

  measure_scaling:
    cmd: PYTHONPATH=../src python measure_scaling.py
    frozen: true
    outs:
      - results/scaling.json:
          cache: false
          persist: true

  measure_server_latency:
    cmd: PYTHONPATH=../src python measure_server_latency.py
    frozen: true
    outs:
      - results/server_latency.json:
          cache: false

  measure_training_contention:
    cmd: PYTHONPATH=../src python measure_training_contention.py
    frozen: true
    outs:
      - results/training_contention.json:
          cache: false

  measure_report_speed:
    cmd: PYTHONPATH=../src python measure_report_speed.py
    frozen: true
    outs:
      - results/report_speed.json:
          cache: false

  measure_report_statistics:
    cmd: PYTHONPATH=../src python measure_report_statistics.py
    frozen: true
    outs:
      - results/report_statistics.json:
          cache: false

  measure_polarity_leak:
    cmd: PYTHONPATH=../src python measure_polarity_leak.py
    frozen: true
    outs:
      - results/polarity_leak.json:
          cache: false

  measure_taxonomy:
    cmd: PYTHONPATH=../src python measure_taxonomy.py test
    frozen: true
    outs:
      - results/taxonomy:
          cache: false
          persist: true

  measure_learning_curves:
    cmd: PYTHONPATH=../src python measure_learning_curves.py
    frozen: true
    outs:
      - results/learning_curves.json:
          cache: false
          persist: true

  render_docs:
    cmd: PYTHONPATH=../src python render_docs.py
    deps:
      - render_docs.py
      - results.md.jinja
      - performance.md.jinja
      - ready-models.md.jinja
      - ../ready/metrics
      - published.yaml
      - params.yaml
      - results
    outs:
      - ../docs/results.md:
          cache: false
      - ../docs/ready-models.md:
          cache: false
      - ../docs/performance.md:
          cache: false
