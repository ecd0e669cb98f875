"""Writing a page, and its tables and figures as files."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from affectflow.files import atomic_path, value_digest, writing
from affectflow.training.evaluation.bootstrap import Difference
from affectflow.training.evaluation.summary import CAUTION
from affectflow.training.report.canvas import Plot
from affectflow.training.report.standing import Standing
from affectflow.training.report.tables import (
    CLOSE_MARK,
    Tabular,
    plain,
    printable,
    to_csv,
    to_latex,
    to_markdown,
)

OWN_FILES = {"tables": (".csv", ".md", ".tex"), "figures": (".svg", ".pdf")}
NAME_LENGTH = 100  # characters, well inside every file system's limit


@dataclass(frozen=True)
class Folded:
    """Blocks that the page shows on a click."""

    title: str
    blocks: Sequence[Tabular | Plot]


Block = Tabular | Plot | Folded


@dataclass(frozen=True)
class Section:
    name: str
    """Its heading, and the start of its blocks' titles and files' names."""
    lead: str
    cautions: Sequence[str]
    parts: dict[str, list[Block]]

    def exports(self) -> Iterator[Tabular | Plot]:
        """A table of metrics leaves the page with the cautions in its caption. CSV has none, so they are
        a table too."""
        for block in (block for blocks in self.parts.values() for block in blocks):
            for leaf in block.blocks if isinstance(block, Folded) else [block]:
                if isinstance(leaf, Tabular) and leaf.has_metrics:
                    notes = [leaf.caption, *(f"{CAUTION} {caution}" for caution in self.cautions)]
                    yield replace(leaf, caption=" ".join(notes))
                else:
                    yield leaf
        if self.cautions:
            rows = [[caution] for caution in self.cautions]
            yield Tabular("cautions", "cautions", "Read these before quoting a metric.", ["Caution"], rows)

    def titled(self, title: str) -> str:
        return f"{self.name}: {title}" if self.name else title

    def stem(self, name: str) -> str:
        """A file name that is safe in a folder, a link and LaTeX. Names that differ stay apart."""
        whole = "-".join(filter(None, [self.name, name]))
        safe = re.sub(r"[^A-Za-z0-9_-]+", "_", whole)[:NAME_LENGTH]
        return safe if safe == whole else f"{safe}-{value_digest(whole)[:8]}"


def write_page(title: str, sections: Sequence[Section], folder: Path) -> Path:
    files: dict[Path, bytes] = {}
    for section in sections:
        for leaf in section.exports():
            stem = section.stem(leaf.name)
            contents: Sequence[bytes | None]
            if isinstance(leaf, Tabular):
                kind, leaf = "tables", replace(leaf, title=section.titled(leaf.title))
                contents = [text.encode() for text in (to_csv(leaf), to_markdown(leaf), to_latex(leaf, stem))]
            else:
                kind, contents = "figures", [leaf.svg, leaf.pdf]
            for suffix, content in zip(OWN_FILES[kind], contents, strict=True):
                if content is not None:
                    files[folder / kind / f"{stem}{suffix}"] = content
    files[folder / "index.html"] = _render(title, sections).encode()

    # A table of an earlier report, left beside the new ones, could end up in a paper.
    for kind, suffixes in OWN_FILES.items():
        for path in (folder / kind).glob("*"):
            if path.suffix in suffixes and path not in files:
                path.unlink()
    for path, content in files.items():
        with writing(folder), atomic_path(path) as partial:
            partial.write_bytes(content)
    return folder / "index.html"


def _render(title: str, sections: Sequence[Section]) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "plain": plain,
        "printable": printable,
        "base64": lambda data: b64encode(data).decode(),
    }
    for kind in (Tabular, Plot, Standing, Difference):
        environment.tests[kind.__name__] = lambda value, kind=kind: isinstance(value, kind)
    return environment.get_template("page.html").render(title=title, sections=sections, close_mark=CLOSE_MARK)
