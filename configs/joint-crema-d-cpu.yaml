# lubench run joint-crema-d-cpu --data crema-d=PATH
description: Acted and perceived emotion from audio, with reduced grids that suit a CPU.
reduced: true
corpora: [crema-d]
methods:
  always:
  svm: {gammas: [10, 100, 1000]}
  mtfl:
  dbn-svm:
  dbn-mtfl:
seeds: 1
# The paper's test, which takes the trained models as given.
over: speakers
threads: 1
settings:
  gammas: [1, 10, 100]
  epsilons: [1.0e-6, 1.0e-4, 1.0e-2]
