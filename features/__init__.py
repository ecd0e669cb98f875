"""Features from recordings and transcripts: `extract` and `align_words`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from affectflow.features.api import align_words, extract

__all__ = ["align_words", "extract"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    from affectflow.features import api

    return getattr(api, name)
