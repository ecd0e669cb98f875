"""COVAREP's acoustic features (Degottex, Kane, Drugman, Raitio and Scherer, ICASSP 2014).

Each algorithm has a file, and `analysis` gives their order. Importing a kernel's module compiles or loads it.
"""
