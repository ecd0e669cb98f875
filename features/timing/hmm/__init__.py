"""Forced alignment with the US English acoustic model and dictionary in PocketSphinx's wheel.

PocketSphinx's own decoder is not used. It scores its Gaussians one at a time, and its beam loses the
path in two clips of a hundred. Here matrix products score them, and the search needs no beam.
"""
