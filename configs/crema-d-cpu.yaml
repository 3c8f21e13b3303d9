# lubench run crema-d-cpu --data crema-d=PATH
description: A reduced size and budget that suit a CPU, with settings chosen on CREMA-D's dev actors.
reduced: true
corpora: [crema-d]
methods: [constant, e2e, stl, mtl-pu, mu, mu-lu, t-lu]
seeds: 3
# While you tune, add --set report=dev.
report: [dev, test]
# Scores repeat exactly only at an equal number of threads.
threads: 1
precision: float32
settings:
  stack: aligned
  filters: [16, 24, 48]
  window: 1.0
  lstm_size: 64
  dropout: 0.0
  epochs: 6
  learning_rate: 0.001
  schedule: cosine
