"""A small synthetic corpus that ships with the package, and its generator."""

from pathlib import Path

CORPUS = Path(__file__).parent / "corpus"
