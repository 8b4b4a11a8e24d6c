# CSV files with the public reviews, relative to this file. Empty means to download them.
text_files: []
# Public sets that people labelled, for the zero-shot scores: cosmetics/test.csv and asap/test.csv.
data_directory: ../benchmarks/data

unlabelled: # the public reviews that the student learns from, besides the training split
  shop: {count: 20000, max_length: 100}
  restaurant: {count: 1500, max_length: 300}

general-large: # overrides of the project's default settings
  data.source: general
  cues.per_aspect: 0 # without cues and tags, prediction needs no HanLP
  model.pos: false
  model.members: 1
  model.width: 128
  encoder.name: google-bert/bert-base-chinese
  splice.ratio: 0.4
  train.epochs: 7

general: # overrides of the student's default settings
  student.layers: 3
  splice.ratio: 0.15
  train.epochs: 4
  train.batch_size: 32
  train.learning_rate: 0.0015
  train.encoder_learning_rate: 0.0015
