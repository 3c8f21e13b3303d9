from benchmark.kit import *
