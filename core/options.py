"""Validated options, and the base of the three extension points: corpus, extractor and method."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from affectflow.errors import AffectflowError

M = TypeVar("M", bound=BaseModel)


class Options(BaseModel):
    """A frozen set of options in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = sorted(known)
    close = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Known: {', '.join(names) or 'none'}."


def parse_options(model: type[M], values: Any, where: str) -> M:
    """Validate `values`. `where` is their place, such as `methods.mmin`, for the error message."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = []
        for item in error.errors():
            place = ".".join(filter(None, [where, *map(str, item["loc"])]))
            if item["type"] == "extra_forbidden":
                hint = suggestion(str(item["loc"][0]), model.model_fields) if len(item["loc"]) == 1 else ""
                lines.append(f"{place}: unknown key. {hint}".strip())
            elif item["type"] == "missing":
                lines.append(f"{place}: this key is required.")
            elif item["type"] == "value_error":
                lines.append(f"{place}: {item['ctx']['error']}")
            else:
                lines.append(f"{place}: {item['msg']}, not {item['input']!r}.")
        raise AffectflowError("\n".join(lines)) from None
