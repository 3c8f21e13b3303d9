from benchmark.losses import *
