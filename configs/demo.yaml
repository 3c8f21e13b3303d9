description: The six methods on synthetic speech, at a reduced size and budget.
corpora: [synthetic]
methods:
  constant:
  e2e:
  stl:
  mtl-pu:
  mu:
  mu-lu:
  t-lu:
seeds: 3
settings:
  stack: aligned
  filters: [8, 16, 32]
  window: 1.0
  lstm_size: 32
  head_sizes: [32, 32]
  mu_init: [-0.3, 0.3]
  dropout: 0.0
  epochs: 10
  learning_rate: 0.005
  schedule: cosine
  sequence_frames: 100
  complexity_per: training-set
