"""From fields to one report for each slide. Nothing here does I/O."""

from gramscope.slides.description import describe
from gramscope.slides.report import SlideReport
from gramscope.slides.verdict import report_slide

__all__ = ["SlideReport", "describe", "report_slide"]
