"""COVAREP's acoustic features (Degottex, Kane, Drugman, Raitio and Scherer, ICASSP 2014), one algorithm a file.

`analysis` gives the order of the steps. Importing a module that holds a kernel compiles or loads it.
"""
