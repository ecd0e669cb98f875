"""The base of the extractors that run a Hugging Face model."""

from typing import Any

from affectflow import options as base
from affectflow.features.extractor import Extractor
from affectflow.pretrained.hub import Pretrained, fetch


class ModelOptions(base.Options):
    model: str
    """A Hugging Face name, or a folder."""
    revision: str | None = None
    """A commit or tag. Null keeps the one that this machine first downloaded."""

    @property
    def pretrained(self) -> Pretrained:
        return fetch(self.model, self.revision)


class ModelExtractor(Extractor):
    """Its options derive from `ModelOptions`, and give `model` a default."""

    uses_torch = True

    @classmethod
    def prepare(cls, options: Any) -> dict[str, str]:
        cls.check(options)
        return {"model": options.model, "revision": options.pretrained.revision}

    @classmethod
    def check(cls, options: Any) -> None:
        """Refuse a model or an option that cannot work. Every run calls this, so it imports no torch."""
