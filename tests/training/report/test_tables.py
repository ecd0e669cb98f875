import csv
import io
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from affectflow.training.report.tables import Number, Tabular, to_csv, to_latex, to_markdown
from tests.builders.results import HOSTILE

MARKUP = st.lists(st.text("ab\\`*_[]()<>&;#|~$!:/=+-@\"',", min_size=1), min_size=1, max_size=3).map(" ".join)


def holding(text):
    return Tabular("name", "Title", "Caption.", ["Text", "Number"], [[text, Number(-1.5, 1)]])


@given(MARKUP)
@example(HOSTILE[0])
def test_markdown_renders_any_text_as_itself(text):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(to_markdown(holding(text)))
    cell = ElementTree.fromstring(f"<body>{page}</body>").find(".//td")
    assert (cell.text, list(cell)) == (text, [])


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("=1+1", "'=1+1"),
        ("\t@SUM(1)", "'@SUM(1)"),
        ("-1+2", "'-1+2"),
        ("a;+1", "a;'+1"),
        ('a, "b" - c', 'a, "b" - c'),
    ],
)
def test_csv_disarms_formulas_and_leaves_numbers_alone(text, field):
    assert list(csv.reader(io.StringIO(to_csv(holding(text)))))[1] == [field, "-1.5"]


def test_latex_escapes_commands_and_sets_a_true_minus():
    latex = to_latex(holding(r"[\x{1}] 5% $a_b$ & c--d"), "name")
    assert r"{[}\textbackslash{}x\{1\}{]} 5\% \$a\_b\$ \& c-{}-d & $-$1.5 \\" in latex


def test_figures_show_hostile_names_as_text(hostile_report):
    texts = {
        node.text
        for path in (hostile_report.parent / "figures").glob("*.svg")
        for node in ElementTree.parse(path).iterfind(".//{*}text")
    }
    assert {r"$\frac{$", "=1+1", "_hidden", "../_up"} <= texts


def test_every_latex_table_compiles(hostile_report, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    inputs = "\\clearpage\n".join(path.read_text() for path in hostile_report.parent.glob("tables/*.tex"))
    assert r"\begin{longtable}" in inputs and r"\begin{tabular}" in inputs
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{inputs}\\end{{document}}")
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]
