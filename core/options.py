"""Validated options, and the base of the three extension points: corpus, extractor and method."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from affectflow.errors import AffectflowError

# By pydantic's error type. Its own words for these name Python's types and ours.
SHAPES = {
    **dict.fromkeys(["tuple_type", "list_type"], "a list in square brackets"),
    **dict.fromkeys(["dict_type", "model_type"], "`key: value` entries"),
}


class Options(BaseModel):
    """A frozen set of options in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Entry(BaseModel):
    """The keys that it does not declare are the options of the class that it names."""

    model_config = ConfigDict(frozen=True, extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = {name.lower(): name for name in sorted(known)}
    close = get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{names[close[0]]}'?" if close else f"Known: {', '.join(names.values()) or 'none'}."


def parse_options[M: BaseModel](model: type[M], values: Any, where: str) -> M:
    """Validate `values`. `where` is their place, such as `methods.mmin`, for the error message."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = []
        for item in error.errors():
            place = ".".join(filter(None, [where, *map(str, item["loc"])]))
            if item["type"] == "extra_forbidden":
                cause = f"unknown key. {suggestion(str(item['loc'][-1]), _keys(model, item['loc'][:-1]))}"
            elif item["type"] == "missing":
                cause = "this key is required."
            elif item["type"] == "value_error":
                cause = str(item["ctx"]["error"])
            else:
                wanted = f"Input should be {SHAPES[item['type']]}" if item["type"] in SHAPES else item["msg"]
                cause = f"{wanted}, not {'empty' if item['input'] is None else repr(item['input'])}."
            lines.append(f"{place}: {cause}" if place else cause)
        raise AffectflowError("\n".join(lines)) from None


def _keys(model: Any, path: Iterable[str | int]) -> Iterable[str]:
    """The keys of the options nested at `path`."""
    fields = model.model_fields
    for key in path:
        fields = getattr(getattr(fields.get(key), "annotation", None), "model_fields", {})
    return fields
