"""The report: one self-contained page, with its tables and figures as files."""

from affectflow.training.report.result import Result
from affectflow.training.report.sections import write_report

__all__ = ["Result", "write_report"]
