# lubench run leaderboard --data NAME=PATH
description: The paper's main comparison.
corpora: [synthetic]
methods: [constant, e2e, stl, mtl-pu, mu, mu-lu, t-lu]
# The methods' defaults are the paper's settings.
seeds: 10
# The paper's test, which takes the reported speakers as given.
over: seeds
