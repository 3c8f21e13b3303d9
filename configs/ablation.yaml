# lubench run ablation --data NAME=PATH
description: The paper's ablation of the front end, the head and the loss on the spread.
corpora: [synthetic]
methods: [constant, ablation]
grid:
  ablation.front_end: [waveform, egemaps]
  ablation.head: [bayes, multi-task]
  ablation.loss: [t-kl, ccc]
# The cells are the study, and not a search. Any other grid over a method's settings is reported on dev.
report: auto
seeds: 10
# The paper's test, which takes the reported speakers as given.
over: seeds
