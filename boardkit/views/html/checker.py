"""The checker: one page that holds the JavaScript reader and the report's viewer."""

from functools import cache

from boardkit.limits import CHECKER_BYTES, MIB
from boardkit.state.status import TONES
from boardkit.version import __version__
from boardkit.views.html import markup
from boardkit.views.rules import RULES


@cache
def checker_page() -> str:
    """It holds no board, so it is the same wherever this version of boardkit writes it."""
    style, script = markup.style("page.css", "viewer.css"), markup.script("page/main.js")
    advice = {code: rule.advice for code, rule in RULES.items()}
    page = markup.templates().get_template("checker.html")
    return page.render(
        style=style,
        script=script,
        # The script takes even this away before it looks at a board.
        policy=f"{markup.security_policy(style, script)}; connect-src http: https:",
        settings=markup.script_data({"limit": CHECKER_BYTES, "tones": TONES, "advice": advice}),
        limit_mib=CHECKER_BYTES // MIB,
        version=__version__,
    )
