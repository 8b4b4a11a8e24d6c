data:
  source: citrus # citrus (a model-written sample), another catalogue name, or a file or directory
  task: auto # category, term, or tuple, which also extracts spans; auto infers it from the labels
  max_reviews: null # downsample the data to this many reviews, such as 4000
  dev_share: 0.1 # held-out fractions, used only for splits that the source does not define
  test_share: 0.1
  text_column: null # this key and the next four are needed only when a file is ambiguous
  encoding: null # of a text file, such as gbk
  sheets: [] # the titles of the worksheets to read
  aspects: [] # the categories to train on; empty means all
  zero_means: null # negative, neutral or absent; required if the labels are only 0 and 1

pos: # each is the bundled compact-v1, a directory, or the name of a published HanLP model
  tokenizer: compact-v1
  tagger: compact-v1

cues:
  per_aspect: 20 # maximum cue words per category; imprecise cues would anchor it everywhere
  min_reviews: 3 # training reviews that must contain a cue word
  min_lift: 0.5 # a cue must reduce P(not mentioned) of its category by this fraction

splice: # augmentation: without it, a clause takes the polarity of its neighbours
  ratio: 0.5 # reviews of mixed polarity to splice from clauses, per training review; 0 disables it

encoder:
  name: auto # any BERT or RoBERTa name or directory; auto: bert-base-chinese or roberta-base
  depth: 0.8 # fraction of the layers to use; the last layers are specialized for pretraining
  tune_layers: 0 # top layers to fine-tune, up to `all`; above 0, use a GPU for long reviews
  adapter_rank: 0 # above 0, the tuned layers are trained through LoRA adapters of this rank
  precision: auto # bfloat16 if the hardware supports it, otherwise float32
  max_store_gb: 4 # state cache limit, about 7,000 restaurant reviews; above it, states are recomputed

model:
  name: rbg # or a baseline: atae-lstm, ian, aen, bert-lstm, tfidf
  members: 3 # ensemble size: RBG heads trained independently on one encoder pass
  pos: true # part-of-speech features, for Chinese
  position: true # bias the attention towards tokens near the aspect
  width: 96 # hidden size; 96 to 192 scored alike on 3,000 reviews; more data may need more
  heads: 2 # attention heads of the context attention
  pos_width: 32 # size of the part-of-speech embedding
  kernels: [3, 5] # TextCNN kernel sizes
  gru_span: 64 # tokens per BiGRU segment; segments run in parallel, which is faster
  position_reach: 20 # range of the position bias in tokens, about one clause on either side
  dropout: 0.15

gcn:
  layers: 2 # the best depth in the paper; 0 removes the GCN
  graph: adjacent # or global

train:
  initial_model: null # general, general-large or a model directory to fine-tune; see docs/training.md
  seed: 0
  epochs: auto # about 1,200 steps, within 4 to 20 epochs, or fewer from an initial model
  batch_size: 16
  learning_rate: 0.002
  encoder_learning_rate: 0.0001 # of the top fine-tuned layer
  layer_decay: 0.8 # each fine-tuned layer's learning rate, as a fraction of the layer above's
  weight_decay: 0.01

student: # the encoder that `aspectgraph distill` trains; no stage reads this section
  layers: 2
  width: 192 # a multiple of 32
  window: 128 # tokens

evaluate:
  test: true # false scores only dev; use it while tuning hyperparameters
  focus: [] # aspects of the focus metrics; empty means the catalogue's four, or the four most frequent

search: # trials train one full RBG head with default settings, from train.initial_model if it is set
  trials: 7
  epochs: 4
  max_reviews: 800 # training reviews per trial
  space: # a list of choices, or a range: train: {learning_rate: {low: 0.0005, high: 0.005, log: true}}
    gcn:
      layers: [2, 1, 3, 0, 4, 5, 6] # the most promising depths first, so that later trials can be pruned
