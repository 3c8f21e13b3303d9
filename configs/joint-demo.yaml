description: A demonstration of the categorical task, at a reduced size and budget.
reduced: true
corpora: [synthetic-emotions]
methods: [always, svm, mtfl, dbn-svm, dbn-mtfl]
grid:
  modality: [combined, face, audio]
seeds: 1
# The paper's test, which takes the trained models as given.
over: speakers
threads: 1
settings:
  gammas: [0.1, 10, 1000]
  epsilons: [1.0e-6, 1.0e-2]
  hidden_size: 100
  top_sizes: [50]
