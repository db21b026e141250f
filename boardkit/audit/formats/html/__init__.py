"""The report as one self-contained web page."""

from boardkit.audit.formats.html.report import HtmlReport

__all__ = ["HtmlReport"]
