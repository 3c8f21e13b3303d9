# lubench run crema-d-pretrained --data crema-d=PATH
description: Methods on a frozen pretrained encoder, at a reduced size and budget, with settings chosen on CREMA-D's dev actors.
reduced: true
corpora: [crema-d]
methods:
  constant:
  histogram:
  ridge: {alpha: 1}
  # Weight decay would widen a Bayesian head's posterior, so those heads have `settings` below, and twice the epochs.
  stl: &plain {head_sizes: [256, 128], dropout: 0.2, epochs: 6, weight_decay: 3}
  mtl-pu: *plain
  mu:
  mu-lu:
  t-lu:
  mu-lu-wide:
  fixed-sigma: *plain
  spread-from-mean: *plain
  gaussian-nll: *plain
  mc-dropout: *plain
  evidential: *plain
  ensemble: *plain
  shares: *plain
  panel: *plain
seeds: 5
threads: 1
precision: float32
settings:
  pretrained: openai/whisper-small
  # The settings were chosen, and results/crema-d-pretrained was made, with these two.
  use_temporal: true
  clip_deviations: null
  lstm_layers: 1
  batch_clips: 64
  learning_rate: 0.001
  schedule: cosine
  head_sizes: [128, 64]
  dropout: 0.3
  epochs: 12
  passes: 16
  mu_init: [-0.25, 0.25]
  concordance_weight: 4
