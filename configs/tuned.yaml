# lubench run tuned --data NAME=PATH
description: Every method has the same number of tuning trials, and trains until its validation scores stop improving.
corpora: [synthetic]
methods: [constant, histogram, ridge, stl, mtl-pu, mu, mu-lu, t-lu, fixed-sigma, spread-from-mean, gaussian-nll, evidential, shares]
seeds: 5
tune: {trials: 12}
patience: 15
threads: 1
precision: float32
settings:
  use_egemaps: true
  use_temporal: auto
  lstm_size: 64
  lstm_layers: 1
  head_sizes: [128, 64]
  mu_init: [-0.25, 0.25]
  output_init: identity
  passes: 16
  complexity_per: training-set
  complexity_weight: 0.01
  epochs: 300
  learning_rate: 0.002
  weight_decay: 1
  dropout: 0.2
  average_epochs: 2
  batch_clips: 64
  batch_size: 16
  sequence_frames: 100
  min_epoch_steps: 20
