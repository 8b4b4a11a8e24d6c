# A separate DVC project, so that the main pipeline never depends on it: cd ready && dvc repro
stages:
  prepare_data:
    cmd: PYTHONPATH=../src python prepare_data.py
    deps:
      - prepare_data.py
      - ../data/general/labels
      - ../data/general/written.csv
      - ../src/aspectgraph/data
      - ../src/aspectgraph/text/splicing.py
    params:
      - text_files
      - unlabelled
      - general-large
    outs:
      - work/corpus
      - work/student_texts.json

  train_teacher:
    cmd: PYTHONPATH=../src python train_teacher.py
    deps:
      - train_teacher.py
      - ../src/aspectgraph/models
      - ../src/aspectgraph/text
      - ../src/aspectgraph/training
      - work/corpus
    params:
      - general-large
    outs:
      - work/general-large

  train_student:
    cmd: PYTHONPATH=../src python train_student.py
    deps:
      - train_student.py
      - ../src/aspectgraph/training
      - work/corpus
      - work/student_texts.json
      - work/general-large
    params:
      - general
    outs:
      - work/general

  package_models:
    cmd: PYTHONPATH=../src python package_models.py
    deps:
      - package_models.py
      - ../src/aspectgraph/export
      - ../src/aspectgraph/inference
      - work/corpus
      - work/general-large
      - work/general
    outs:
      - ../src/aspectgraph/ready_models/general-large:
          cache: false
      - ../src/aspectgraph/ready_models/general:
          cache: false

  evaluate_models:
    foreach: [general-large, general]
    do:
      cmd: PYTHONPATH=../src python evaluate_models.py ${item}
      deps:
        - evaluate_models.py
        - opinion_scores.py
        - ../src/aspectgraph/ready_models/${item}
        - work/corpus
      params:
        - data_directory
      metrics:
        - metrics/${item}.json:
            cache: false

  measure_agreement:
    cmd: PYTHONPATH=../src python measure_agreement.py
    deps:
      - measure_agreement.py
      - opinion_scores.py
      - ../data/general/labels
    metrics:
      - metrics/agreement.json:
          cache: false
