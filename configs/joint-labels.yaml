# lubench run joint-labels --data iemocap=PATH
description: Self-reported and perceived emotion, apart and jointly, after Zhang, Essl and Mower Provost (2016).
corpora: [iemocap]
methods: [always, svm, mtfl, dbn-svm, dbn-mtfl]
grid:
  modality: [combined, face, audio]
# Only the belief networks vary between seeds. The methods' defaults are the paper's settings.
seeds: 1
# The paper's test, which takes the trained models as given.
over: speakers
