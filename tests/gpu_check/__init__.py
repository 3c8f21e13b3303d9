"""`make gpu-check`: the GPU tests, the scores beside the CPU's, and the speed table, in one file."""
