# lubench run annotators --data NAME=PATH
description: The Gaussian and the Student-t label model, trained on fewer and fewer raters.
corpora: [synthetic]
methods: [constant, mu-lu, t-lu]
grid:
  raters: [6, 5, 4, 3]
seeds: 10
# The paper's test, which takes the reported speakers as given.
over: seeds
