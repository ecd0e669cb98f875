"""The report: one self-contained page, with its tables and figures as files."""

from affectflow.training.report.comparison import comparison_cautions, comparison_rows, write_comparison
from affectflow.training.report.corpus import Result
from affectflow.training.report.sections import write_report

__all__ = ["Result", "comparison_cautions", "comparison_rows", "write_comparison", "write_report"]
