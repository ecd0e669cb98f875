"""A table, and its CSV, Markdown and LaTeX. In each of them a user's text stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from affectflow.training.evaluation.bootstrap import Difference
from affectflow.training.evaluation.estimates import Estimate, scale
from affectflow.training.metrics import METRICS
from affectflow.training.report.standing import Standing

CLOSE_MARK = "†"
FORMULA_STARTS = tuple("=+-@＝＋－＠")
WRAPPED_ABOVE = 40  # characters in a cell; LaTeX then gives its column a fixed width
FLOATING_UP_TO = 35  # rows; a longer LaTeX table, or one of prose, breaks across pages
LATEX_CHARACTER_WIDTH = 0.012  # of a line, in a small font
# The validation value goes under the test value, which keeps the column narrow.
LATEX_MARKS = (
    r"\textbf{%s}",
    r"$^\dagger$",
    r"\begin{tabular}[t]{@{}r@{}}%s\\[-2pt]{\scriptsize %s}\end{tabular}",
)
LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "{}$&#_%"},
        # After the `\\` that ends a row, LaTeX would read these as its options.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "\ufffd": "?",
    }
)
MARKDOWN_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "\\`*_[]#|"},
        # Not every Markdown lets a backslash escape these.
        **{character: f"&#{ord(character)};" for character in "&<>~$@"},
    }
)


@dataclass(frozen=True)
class Number:
    value: float
    digits: int | None = 0
    """After the point. None gives four significant ones."""

    def __str__(self) -> str:
        return f"{self.value:.4g}" if self.digits is None else f"{self.value:,.{self.digits}f}"


Cell = str | Number | Standing | Difference | None


@dataclass(frozen=True)
class Tabular:
    name: str
    """Its files' name, within its section."""
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds no text."""
        return [not any(isinstance(row[at], str) for row in self.rows) for at in range(len(self.header))]

    @property
    def has_metrics(self) -> bool:
        return any(isinstance(cell, Standing) for row in self.rows for cell in row)


def metric_title(metric: str) -> str:
    """Its name and unit, and an arrow that points to the better side."""
    known = METRICS[metric]
    return f"{known.label}{' (%)' * known.is_share} {'↑' if known.higher_is_better else '↓'}"


def printable(text: str) -> str:
    """One line, with a replacement mark for each control character and each that reverses the text."""
    return re.sub(
        "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]", "\ufffd", " ".join(text.split())
    )


def plain(cell: Cell) -> str:
    if isinstance(cell, Standing):
        return str(cell.estimate)
    return "–" if cell is None else printable(str(cell))


def to_csv(table: Tabular) -> str:
    """Every number has a column of its own, in the page's unit but with more digits."""
    fields = [[_fields(cell) for cell in row] for row in table.rows]
    columns = [
        (at, suffix)
        for at in range(len(table.header))
        for suffix in dict.fromkeys(["", *(suffix for row in fields for suffix in row[at])])
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_inert(table.header[at].rstrip(" ↑↓") + suffix) for at, suffix in columns)
    writer.writerows([row[at].get(suffix, "") for at, suffix in columns] for row in fields)
    return text.getvalue()


def _fields(cell: Cell) -> dict[str, str]:
    """A cell's CSV fields, by what each adds to its column's name."""
    if isinstance(cell, str):
        return {"": _inert(cell)}
    numbers: dict[str, float | None] = {}
    if isinstance(cell, Number):
        numbers = {"": cell.value}
    elif isinstance(cell, Difference):
        unit = scale(cell.metric)
        numbers = {"": cell.value * unit, " low": cell.low * unit, " high": cell.high * unit, " p": cell.p}
    elif isinstance(cell, Standing):
        numbers = _numbers(cell.estimate, "") | _numbers(cell.validation, " validation")
    fields = {suffix: f"{number:.10g}" for suffix, number in numbers.items() if number is not None}
    if isinstance(cell, Standing):
        fields |= {f" difference{suffix}": field for suffix, field in _fields(cell.difference).items()}
        fields |= {" best by validation": "yes"} if cell.is_best and cell.validation else {}
    return fields


def _numbers(estimate: Estimate | None, suffix: str) -> dict[str, float | None]:
    if estimate is None:
        return {}
    unit, mean, std = scale(estimate.metric), estimate.mean, estimate.std
    return {suffix: mean and mean * unit, f"{suffix} std": std and std * unit}


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell. Some also start a new cell at a semicolon."""
    parts = printable(text).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(FORMULA_STARTS) else part for part in parts)


def _marked(cell: Cell, escape: Callable[[str], str], bold: str, close: str, beside: str) -> str:
    """`bold` is a pattern for a value, and `beside` for it and its validation value."""
    text = escape(plain(cell))
    if not isinstance(cell, Standing):
        return text
    text = (bold % text if cell.is_best else text) + close * cell.is_close
    return beside % (text, escape(cell.beside)) if cell.beside else text


def _markdown(text: str) -> str:
    # GitHub makes a link of a bare address.
    escaped = printable(text).translate(MARKDOWN_ESCAPES)
    return re.sub(r"(?i):(?=//)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", escaped)


def to_markdown(table: Tabular) -> str:
    lines = [
        [_markdown(title) for title in table.header],
        ["---:" if numeric else ":---" for numeric in table.numeric],
        *([_marked(cell, _markdown, "**%s**", CLOSE_MARK, "%s (%s)") for cell in row] for row in table.rows),
    ]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"**{_markdown(table.title)}.** {_markdown(table.caption)}\n\n{body}"


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(LATEX_ESCAPES))


def _latex_number(text: str) -> str:
    return _latex(text).replace("-", "$-$").replace(" ± ", r"\,$\pm$\,")


def _latex_title(title: str) -> str:
    """A unit goes under its name, which keeps the column narrow."""
    name, bracket, unit = _latex(title).partition(" (")
    return f"\\shortstack[r]{{{name}\\\\({unit}}}" if bracket else name


def to_latex(table: Tabular, label: str) -> str:
    """For `\\input`. It needs the packages booktabs, graphicx and longtable."""
    numeric = table.numeric
    lines = [
        [_latex_title(title) for title in table.header],
        *(
            [_marked(cell, _latex if isinstance(cell, str) else _latex_number, *LATEX_MARKS) for cell in row]
            for row in table.rows
        ),
    ]
    header, *body = (" & ".join(line) + r" \\" for line in lines)
    widths = [
        max(len(plain(cell)) for cell in column) for column in zip(table.header, *table.rows, strict=True)
    ]
    wrapped = [width > WRAPPED_ABOVE and not number for width, number in zip(widths, numeric, strict=True)]
    # Each column also takes about three characters of padding.
    fixed = sum(3 + width * (not wraps) for width, wraps in zip(widths, wrapped, strict=True))
    share = max(1 - fixed * LATEX_CHARACTER_WIDTH, 0.3) / max(sum(wrapped), 1)
    columns = "".join(
        f"p{{{share:.2f}\\linewidth}}" if wraps else "r" if number else "l"
        for wraps, number in zip(wrapped, numeric, strict=True)
    )
    caption = f"\\caption{{{_latex(table.title)}. {_latex(table.caption)}}}\\label{{tab:{label}}}"
    top = [r"\toprule", header, r"\midrule"]
    if len(body) > FLOATING_UP_TO or any(wrapped):
        begin = [
            r"{\footnotesize\setlength{\tabcolsep}{3pt}",
            f"\\begin{{longtable}}{{{columns}}}",
            caption + r" \\",
        ]
        begin += [*top, r"\endfirsthead", *top, r"\endhead"]
        end = [r"\end{longtable}}"]
    else:
        begin = [r"\begin{table}[htbp]", r"\centering\small", caption, r"\smallskip"]
        begin += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        begin += [f"\\begin{{tabular}}{{{columns}}}", *top]
        end = [r"\end{tabular}}", r"\end{table}"]
    return "\n".join([r"% \usepackage{booktabs,graphicx,longtable}", *begin, *body, r"\bottomrule", *end, ""])
