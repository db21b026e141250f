import json
import re
import socket
import subprocess
import sys
import unicodedata
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from audit.scenes import finish, pinned, save, serving, team_wall
from boardkit.views.rules import RULES
from boardkit_cli.reports import ReportFormat
from support.programs import ROOT, vector_file
from support.walls import Wall

FORMS = list(ReportFormat)
ALL_FILES = [f"--output={form}=out/{form}" for form in FORMS]
SCHEMA = json.loads(files("boardkit.views").joinpath("report.schema.json").read_text())
NASTY = [
    "<script>alert(1)</script>]]>",
    "\x1b[2J\x9b31m\x07\x7f",
    "[bold red]x[/] {0}",
    "\n::error::x\r::stop-commands::y %0A",
    "##[error]x ##vso[task.complete]",
    "``` [a](http://e.example) ![i](x) @bo | **b**\n# h",
    "\u202egnp\u2066\u2028",
    "\x00\x0b\uffff [[ATTACHMENT|/x]]",
]


def written(form):
    return Path("out", form).read_text(encoding="utf-8")


def junit_cases():
    return {case.name: case for suite in JUnitXml.fromfile("out/junit") for case in suite}


def troubled(run):
    """A run with every severity, a waiver, failed and passed checks, and hostile text in each."""
    wall = Wall("members", title="".join(NASTY))
    wall.grant("olga", "bo", "post", "work")
    wall.done("bo", "%0A" + "".join(NASTY)[:190])
    run("verify", save(wall), "--write-waivers", "".join(NASTY), exits=1)
    for text in NASTY:
        wall.post("bo", text, thread=text)
        finish(wall, text)
        wall.done("bo", text)
        wall.task("olga", f"{text}2")
        wall.resolve("olga", f"{text}2", 0, "cancel", reason=text)
        wall.junk(f"[bk1 {text}")
    run("checkpoint", save(team_wall(), "other.txt"), "--output=head")
    gates = ("--require-done=*", "--checkpoint=head")
    return run("verify", pinned(wall), *gates, "--all", *ALL_FILES, exits=1)


@pytest.fixture
def down_url():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unanswered.getsockname()[1]}/b/wall?token=hush"


@pytest.mark.parametrize("form", FORMS)
def test_the_format_never_changes_the_exit_code(run, form, down_url):
    wall = team_wall()
    wall.junk("[bk1 torn")
    run("verify", save(wall), "--format", form)
    run("verify", "wall.txt", "--format", form, "--strict", exits=1)
    run("verify", "wall.txt", "--format", form, "--signers=missing", exits=2)
    down = run("verify", down_url, "--format", form, "--timeout=0.05", exits=3)
    assert "cannot reach" in down.err
    assert not re.search("tamper|hush", down.err + down.out)


@pytest.mark.parametrize("text", ["", "<html><form>Log in</form></html>", "hello\nall done\n"])
def test_a_page_with_no_board_never_passes(run, text):
    with serving(text) as server:
        for form in FORMS:
            shown = run("verify", server.url, "--allow-noise", "--format", form, exits=1).out
            assert "nothing was verified" in shown


def test_with_no_verdict_no_file_keeps_an_earlier_pass(run, down_url):
    run("verify", save(team_wall()), *ALL_FILES)
    assert JUnitXml.fromfile("out/junit").failures == 0
    run("verify", down_url, "--timeout=0.05", *ALL_FILES, exits=3)
    assert all("cannot reach" in written(form) for form in FORMS)
    jsonschema.validate(json.loads(written("json")), SCHEMA)
    assert JUnitXml.fromfile("out/junit").errors == 1
    [sarif_run] = json.loads(written("sarif"))["runs"]
    # GitHub's uploader refuses a run with no list of results, and its server one with no place.
    [result] = sarif_run["results"]
    assert (result["level"], len(result["locations"])) == ("error", 1)
    assert [rule["id"] for rule in sarif_run["tool"]["driver"]["rules"]] == [result["ruleId"]]
    assert sarif_run["invocations"][0]["executionSuccessful"] is False


def test_output_goes_by_the_files_ending_and_never_over_an_input(run):
    source = save(team_wall())
    run("verify", source, *(f"--output=r.{each}" for each in ("sarif.json", "xml", "md", "html")))
    assert json.loads(Path("r.sarif.json").read_text())["version"] == "2.1.0"
    assert [Path(f"r.{each}").read_text()[:2] for each in ("xml", "md", "html")] == [
        "<?",
        "##",
        "<!",
    ]
    for wrong in ("./wall.txt", "yaml=r.yaml", "wall.txt/report.json", "."):
        run("verify", source, "--output", wrong, exits=2)
    assert Path(source).read_text() == team_wall().text


def test_json_fits_its_schema_which_names_every_field(run):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    troubled(run)
    report = json.loads(written("json"))
    jsonschema.validate(report, SCHEMA)
    assert set(report) == set(SCHEMA["$defs"]["report"]["properties"])
    assert set(report["findings"][0]) == set(SCHEMA["$defs"]["finding"]["properties"])
    assert set(NASTY) < {each["task"] for each in report["tasks"]}
    run("prove", "other.txt", "build", "--output=receipt")
    jsonschema.validate(json.loads(run("verify", "receipt", "--format=json").out), SCHEMA)


def test_sarif_fits_its_schema(run):
    schema = json.loads(vector_file("sarif-schema-2.1.0.json").read_text())
    validator = jsonschema.validators.validator_for(schema)(schema)
    validator.validate(json.loads(run("verify", "missing", "--format=sarif", exits=3).out))
    troubled(run)
    validator.validate(json.loads(written("sarif")))


def test_sarif_has_each_finding_and_no_links(run):
    troubled(run)
    report, [sarif_run] = json.loads(written("json")), json.loads(written("sarif"))["runs"]
    results = sarif_run["results"]
    marks = [each["partialFingerprints"]["primaryLocationLineHash"] for each in results]
    assert [(each["ruleId"], mark) for each, mark in zip(results, marks, strict=True)] == [
        (each["code"], each["fingerprint"]) for each in report["findings"]
    ]
    assert report["waived"][0]["fingerprint"] not in marks
    assert "waived: " in str(sarif_run["invocations"])
    for result in results:
        assert not re.search(r"[\[\]{}]", re.sub(r"\\.|{{|}}", "", result["message"]["text"]))


def test_junit_has_a_case_for_each_task_and_check(run):
    wall = team_wall()
    finish(wall, "twice")
    wall.done("cy", "twice")
    wall.task("olga", "later")
    wall.post("eve", joins=False)
    run("verify", pinned(wall), "--require-done=build", "--require-done=x*", *ALL_FILES, exits=1)
    results = {
        name: [type(r).__name__ for r in case.result] for name, case in junit_cases().items()
    }
    assert results == {
        "verdict": ["Failure"],
        "require-done x*": ["Failure"],
        "require-done build": [],
        "build": [],
        "twice": ["Failure"],
        "later": ["Skipped"],
        "outsider": ["Failure"],
    }


def test_board_text_stays_inert_in_every_format(run):
    shown = troubled(run).out
    for text in (shown, *(written(form) for form in FORMS if form != "html")):
        hidden = {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Cn", "Zl")}
        assert hidden == {"\n"}
        assert not re.search(r"##(vso)?\[", text)
        assert not re.search(r"^\s*::(?!(error|warning|notice) title=boardkit )", text, re.M)
    assert "[bold red]x[/]" in shown
    assert "%250A" in written("github")
    assert "<script>alert" not in written("html")
    assert NASTY[0] in junit_cases()
    assert "[[ATTACHMENT" not in "".join(case.system_out or "" for case in junit_cases().values())

    page = MarkdownIt("commonmark").enable("table").render(written("markdown"))
    assert set(re.findall(r"<(\w+)", page)) == {"h2", "h3", "p", "ul", "li", "strong", "code"}
    outside_code = re.sub("<code>.*?</code>", "", page)
    assert "alert(1)" in page
    assert not re.search("alert|@bo|e.example", outside_code)


def test_the_step_summary_has_what_ten_annotations_cannot(run, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary")
    Path("summary").write_text("Earlier.\n")
    wall = team_wall()
    for number in range(25):
        wall.done("cy", f"task-{number}")
    log = run("verify", save(wall), "--format=github", exits=1).out
    assert log.count("::error ") == 10
    assert "lists 16 more findings" in log
    summary = Path("summary").read_text()
    assert summary.startswith("Earlier.\n")
    assert all(f"'task-{number}'" in summary for number in range(25))

    monkeypatch.setattr("boardkit.views.github.STEP_SUMMARY_BYTES", len(summary) + 900)
    run("verify", "wall.txt", "--format=github", exits=1)
    assert "does not fit" in Path("summary").read_text()[len(summary) :][:1000]


def test_plain_verify_imports_no_gate_and_no_other_format():
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from boardkit_cli.main import main; main()"
    )
    command = [sys.executable, "-c", program, "verify", save(team_wall())]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "boardkit.audit.verify" in modules
    ours = "checks|requirement|authority|timeline|trust|checkpoints|witnesses|html|sarif|junit"
    heavy = rf"boardkit\.audit\..*({ours})|tomllib|msgspec|httpx|jinja2"
    assert not [each for each in modules if re.match(heavy, each)]


def test_explain_and_the_docs_have_every_finding(run):
    explained = json.loads(run("explain", "--format=json").out)
    assert [each["code"] for each in explained] == list(RULES)
    assert "--accept-resolved" in run("explain", "not-done").out
    page = (ROOT / "docs/reference/findings.md").read_text(encoding="utf-8")
    listed = {
        code: (section.split()[0].lower().removesuffix("s"), meaning)
        for section in page.split("\n## ")
        for code, meaning in re.findall(r"^- `(.*?)`: (.*)$", section, re.M)
    }
    assert listed == {code: (rule.severity, rule.meaning) for code, rule in RULES.items()}
