"""The Durable Streams makers' own suite. Each of its tests passes, or the docs say why not."""

import json
import re
import subprocess
from collections import Counter

import pytest

from support.programs import ROOT, program
from support.server import DURABLE_STREAMS, Server, durable_streams_package

# Its `subscriptions` option stays off: one of those tests names an address off this machine.
SUITE = """
import {{ runConformanceTests }} from "@durable-streams/server-conformance-tests";
runConformanceTests({{ baseUrl: "{url}/b" }});
"""
OPTIONS = ["--cap", 0, "--any-type", "--allow-close", "--allow-origin", "*", "--max-wait", 1]
# How many tests of each group need a feature that we leave out.
LEFT_OUT = {
    "Basic Stream Operations": 2,
    "HTTP Protocol": 2,
    "Stream Closure": 1,
    "TTL and Expiry Validation": 2,
    "TTL and Expiry Edge Cases": 4,
    "HEAD Metadata Edge Cases": 1,
    "TTL Expiration Behavior": 14,
    "Fork - Creation": 27,
    "Fork - Reading": 5,
    "Fork - Appending": 5,
    "Fork - Recursive": 5,
    "Fork - Live Modes": 4,
    "Fork - Deletion and Lifecycle": 12,
    "Fork - TTL and Expiry": 8,
    "Fork - JSON Mode": 2,
    "Fork - Edge Cases": 4,
    "Reserved subscription APIs": 6,
}
PAGE = ROOT / "docs/reference/server.md"


def run_suite(server, folder):
    (folder / "node_modules").symlink_to(DURABLE_STREAMS / "node_modules")
    (folder / "suite.test.mjs").write_text(SUITE.format(url=server.url))
    vitest = [program("node"), "node_modules/vitest/vitest.mjs", "run", "--no-cache"]
    options = ["--reporter=json", "--outputFile=report.json", "--testTimeout=60000"]
    subprocess.run([*vitest, *options], cwd=folder, check=False)
    report = json.loads((folder / "report.json").read_text(encoding="utf-8"))
    return report["testResults"][0]["assertionResults"]


@pytest.mark.slow
def test_all_pass_but_those_that_need_what_we_leave_out(tmp_path):
    durable_streams_package("server-conformance-tests")
    with Server(tmp_path / "boards.db", *OPTIONS) as server:
        results = run_suite(server, tmp_path)
        assert "Traceback" not in server.log()
    page = PAGE.read_text(encoding="utf-8").partition("## Durable Streams conformance")[2]
    rest = [result for result in results if result["status"] != "passed"]
    listed = Counter(LEFT_OUT)
    found = Counter(result["ancestorTitles"][0] for result in rest)
    surprises = [each for each in rest if each["ancestorTitles"][0] in found - listed]
    assert found == listed, [(each["fullName"], each["failureMessages"]) for each in surprises]
    for result in rest:
        assert re.search("delete|ttl|expires-at|fork|subscription", result["fullName"], re.I)
    assert f"{len(results) - len(rest)} of its {len(results)} tests" in " ".join(page.split())
