# lubench run crema-d-cpu --data crema-d=PATH
description: The six methods on CREMA-D, at a reduced size and budget that suit a CPU.
corpora: [crema-d]
methods: [constant, e2e, stl, mtl-pu, mu, mu-lu, t-lu]
seeds: 3
# The settings were chosen on the dev actors. While you tune, add --set report=dev.
report: [dev, test]
# Scores repeat exactly only at an equal number of threads.
threads: 1
settings:
  stack: aligned
  filters: [16, 24, 48]
  window: 1.0
  lstm_size: 64
  dropout: 0.0
  epochs: 6
  learning_rate: 0.001
  schedule: cosine
