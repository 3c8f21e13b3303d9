# lubench run cross-corpus --data NAME=PATH --data NAME=PATH
description: The methods that predict a spread, trained on each corpus and tested on all.
corpora:
  synthetic:
  synthetic-b: {adapter: synthetic, domain: b}
methods: [constant, mtl-pu, mu, mu-lu, t-lu]
grid:
  test_corpus: all
seeds: 10
# The paper's test, which takes the reported speakers as given.
over: seeds
