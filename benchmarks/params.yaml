data_directory: data # relative to this file, with a subdirectory per source; a missing one is downloaded
shop_reviews: unlabelled/shopping.csv # in data_directory: online_shopping_10_cats, for timing
pyabsa_python: python3.12 # the latest version on which PyABSA's old tokenizers package installs
jobs: 1 # the number of runs to train in parallel
seeds: 3
behaviour: 1 # increment to retrain every run; tests/test_training_regression.py fails when that is due
sources: [camera, mams, semeval14-restaurants, semeval14-laptops, cosmetics, aic2018-subset]

learning_curves: # of measure_learning_curves.py, which trains the missing runs in this order
  source: cosmetics
  draws: 3
  runs: # [initial model, selection, numbers of labelled reviews]
    - [general, random, [20, 50, 100, 200, 300]]
    - [general, informative, [50, 100]]
    - [general-large, random, [20, 50, 100, 200, 300, 10246, 1000, 3000]]
    - [null, random, [20, 50, 100, 200, 300, 10246, 1000, 3000]]

common: # overrides for every table
  encoder.name: google-bert/bert-base-chinese
  splice.ratio: 0 # as in the published work; measure_polarity_leak.py measures its effect

recipes: # reusable overrides of the project's default settings
  faithful: &faithful # the paper's architecture, on the frozen encoder's last layer
    encoder.depth: 1.0
    model.members: 1
    model.width: 128
    model.dropout: 0.15
    train.learning_rate: 0.0015
  tuned: &tuned {encoder.tune_layers: 8, train.epochs: 4} # fine-tunes the top eight of the ten layers
  english: &english
    encoder.name: FacebookAI/roberta-base
    model.pos: false
  term_task: &term_task {<<: *english, data.task: term}
  focus: &focus
    data.source: aic2018-subset
    data.aspects: [service_waiters_attitude, price_level, environment_decoration, dish_taste]
  tuning: &tuning {<<: [*faithful, *focus], train.epochs: 4, evaluate.test: false}

# A row's settings are `common`, then the table's `shared`, then the row's overrides. `best_of` adds
# those of the row with the best dev score in the table that it names. `train_reviews` downsamples
# the training split. Differences in `measures` are computed against the table's first row.
# Table and row names are the keys of results/tables.json.
tables:
  aic:
    shared: {data.source: aic2018-subset}
    measures: [focus.macro_f1, official_f1, polarity.macro_f1, detection.f1]
    rows:
      faithful RBG: *faithful
      default: {}

  restaurants:
    shared: {<<: *term_task, data.source: semeval14-restaurants}
    measures: &term_measures [polarity.accuracy, polarity.macro_f1]
    rows: &english_rows
      faithful RBG: *faithful
      default: {}
      tuned: *tuned

  laptops:
    shared: {<<: *term_task, data.source: semeval14-laptops}
    measures: *term_measures
    rows: *english_rows

  mams:
    shared: {<<: *term_task, data.source: mams}
    measures: *term_measures
    rows:
      faithful RBG: *faithful
      default: {}

  cosmetics:
    shared: {data.source: cosmetics}
    measures: &tuple_measures [extraction.tuple_f1, extraction.term_f1, extraction.term_polarity_f1, official_f1]
    rows:
      default: {}

  cosmetics_tuned:
    shared: {data.source: cosmetics}
    seeds: 1
    measures: *tuple_measures
    rows:
      tuned: {encoder.tune_layers: 4, train.epochs: 3, train.learning_rate: 0.001, train.layer_decay: 1.0}

  restaurants_found:
    shared: {<<: *english, data.source: semeval14-restaurants}
    measures: &extraction_measures [extraction.term_f1, extraction.term_polarity_f1, polarity.accuracy, polarity.macro_f1]
    rows: &extraction_rows
      default: {}

  laptops_found:
    shared: {<<: *english, data.source: semeval14-laptops}
    measures: *extraction_measures
    rows: *extraction_rows

  baselines:
    shared: {<<: [*faithful, *focus]}
    measures: &focus_measures [focus.macro_f1, focus.negative_f1, focus.neutral_f1, focus.positive_f1]
    rows:
      RBG: {}
      ATAE-LSTM: {model.name: atae-lstm, train.epochs: 8, best_of: atae_tuning}
      IAN: {model.name: ian, train.epochs: 8, best_of: ian_tuning}
      AEN: {model.name: aen, model.heads: 8, train.epochs: 8, best_of: aen_tuning}
      BERT-LSTM: {model.name: bert-lstm, train.epochs: 8, best_of: bert_lstm_tuning}
      TF-IDF: {model.name: tfidf}

  encoders:
    shared: {<<: [*faithful, *focus]}
    seeds: 1
    measures: *focus_measures
    rows:
      RBG: {}
      RBG on XLM-R: {encoder.name: FacebookAI/xlm-roberta-base}

  atae_tuning:
    shared: {<<: *tuning, model.name: atae-lstm}
    seeds: 1
    rows: &grid
      "0.001, 0.15": {train.learning_rate: 0.001}
      "0.003, 0.15": {train.learning_rate: 0.003}
      "0.003, 0.4": {train.learning_rate: 0.003, model.dropout: 0.4}
      "0.008, 0.15": {train.learning_rate: 0.008}
  ian_tuning: {shared: {<<: *tuning, model.name: ian}, seeds: 1, rows: *grid}
  aen_tuning: {shared: {<<: *tuning, model.name: aen, model.heads: 8}, seeds: 1, rows: *grid}
  bert_lstm_tuning: {shared: {<<: *tuning, model.name: bert-lstm}, seeds: 1, rows: *grid}

  ablations:
    shared: {<<: *faithful, data.source: aic2018-subset}
    measures: &aic_measures [focus.macro_f1, polarity.macro_f1, official_f1]
    rows: &ablation_rows
      RBG: {}
      without part of speech: {model.pos: false}
      without position: {model.position: false}
      without GCN: {gcn.layers: 0}

  camera_ablations:
    shared: {<<: *faithful, data.source: camera, data.task: term}
    measures: *term_measures
    rows: *ablation_rows

  mams_ablations:
    shared: {<<: [*faithful, *term_task], data.source: mams}
    measures: *term_measures
    rows:
      RBG: {}
      without position: {model.position: false}
      without GCN: {gcn.layers: 0}

  depth:
    shared: {<<: *faithful, data.source: aic2018-subset}
    measures: *aic_measures
    choices: ["1", "2", "3", "4", "5", "6"] # the candidates for best_of; 0 layers use no graph
    rows: &depth_rows
      "2": {}
      "0": {gcn.layers: 0}
      "1": {gcn.layers: 1}
      "3": {gcn.layers: 3}
      "4": {gcn.layers: 4}
      "5": {gcn.layers: 5}
      "6": {gcn.layers: 6}

  graph:
    shared: {<<: *faithful, data.source: aic2018-subset, best_of: depth}
    measures: *aic_measures
    rows:
      adjacent: {}
      global: {gcn.graph: global}

  mams_depth:
    shared: {<<: [*faithful, *term_task], data.source: mams}
    measures: *term_measures
    rows: *depth_rows

  learning_curve:
    shared: {data.source: cosmetics, data.task: category}
    measures: [detection.f1, polarity.accuracy, polarity.macro_f1, official_f1]
    rows:
      "10,246": {}
      "1,000": {train_reviews: 1000}
      "300": {train_reviews: 300}
      "100": {train_reviews: 100}
