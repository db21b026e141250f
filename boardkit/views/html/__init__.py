"""The report as one self-contained web page."""

from boardkit.views.html.report import HtmlReport

__all__ = ["HtmlReport"]
