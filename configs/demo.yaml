description: A demonstration, at a reduced size and budget.
reduced: true
corpora: [synthetic]
methods: [constant, e2e, stl, mtl-pu, mu, mu-lu, t-lu]
seeds: 3
# Networks this small gain nothing from a second thread.
threads: 1
precision: float32
settings:
  stack: aligned
  filters: [8, 16, 32]
  kernels: [16, 6, 6]
  conv_init: he
  window: 1.0
  lstm_size: 32
  head_sizes: [32, 32]
  mu_init: [-0.5, 0.5]
  output_init: identity
  dropout: 0.0
  epochs: 8
  learning_rate: 0.003
  schedule: cosine
  # In rows, so that a step costs the same at any frame rate.
  sequence_frames: 50
  complexity_per: training-set
