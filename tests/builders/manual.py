"""The README and the pages under docs/, taken apart."""

import re
import shlex
from dataclasses import dataclass
from itertools import dropwhile, groupby

from markdown_it import MarkdownIt

from tests.conftest import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
NOT_RUN = re.compile(r"<!-- not run: .+ -->\s*")


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    code: str
    runs: bool
    """False under a comment such as `<!-- not run: needs a cluster -->`."""

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks(name, text):
    """Fenced and indented blocks, at any depth."""
    tokens = MarkdownIt().parse(text)
    return [
        Block(name, token.map[0] + 1, token.info, token.content, not NOT_RUN.fullmatch(before.content))
        for before, token in zip([tokens[-1], *tokens], tokens, strict=False)
        if token.type in ("fence", "code_block")
    ]


def commands(script):
    """The words of each simple command, less the variables that are set for it."""
    for line in script.replace("\\\n", " ").splitlines():
        for is_separator, words in groupby(shlex.split(line, comments=True), ("&&", "||", "|").__contains__):
            if not is_separator and (command := list(dropwhile(re.compile(r"[A-Z_]+=").match, words))):
                yield command
