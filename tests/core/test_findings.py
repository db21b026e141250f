"""Section 6: each code's severity, and what identifies a finding."""

import re

from boardkit.state.catalogue import RULES
from boardkit.state.findings import Finding
from core.reading import read
from support.programs import ROOT
from support.walls import Wall, key_of


def fingerprints(wall):
    return [each.fingerprint for each in read(wall).findings]


def test_the_catalogue_has_the_formats_codes_and_severities():
    text = (ROOT / "docs" / "format.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (error|warning|note) \| ([^:|]*)", text, re.MULTILINE)
    table = {code: severity for severity, cell in rows for code in re.findall("`(.+?)`", cell)}
    assert {code: rule.severity for code, rule in RULES.items()} == table


def test_fingerprints_differ_and_survive_the_boards_growth():
    wall = Wall()
    wall.done("eve", "t")
    wall.done("eve", "t")
    for signature in ("0" * 128, "1" * 128):
        wall.witness("eve", id="00000000-0000-0000-0000-000000000000", sig=signature, joins=False)
    wall.junk("[bk1 torn")
    wall.junk("[bk1 torn as well")
    before = fingerprints(wall)
    wall.lines.insert(0, "a banner")
    wall.junk("unsigned text")
    wall.post("ada")
    assert fingerprints(wall) == before
    assert len(set(before)) == 7


def test_one_more_false_seen_is_a_new_history_mismatch():
    wall = Wall()
    wall.post("eve", seen=f"1:{'0' * 64}")
    before = fingerprints(wall)
    wall.post("ada")
    assert fingerprints(wall) == before
    wall.post("eve", seen=f"1:{'0' * 64}")
    assert fingerprints(wall) != before


def test_a_message_never_carries_a_strangers_control_characters():
    wall, label = Wall(), "\x1b[2J\n::error::\u202e"
    wall.task("eve", label, after=[label + "x"])
    wall.task("eve", label)
    wall.claim("eve", label)
    wall.done("eve", label)
    wall.done("eve", label)
    wall.resolve("eve", label, 0, "requeue", reason=label)
    wall.post("eve", thread=label, reply_to=wall.witness("eve"))
    findings = read(wall).findings
    assert len(findings) == 8
    assert all(each.message.isprintable() for each in findings)


def test_an_author_is_never_named_without_its_key():
    wall = Wall()
    wall.done("eve", "t", name="ada")
    found = read(wall).only("unclaimed-execution")
    assert found.message.startswith(f"ada ({key_of('eve')[:8]}) ")
    assert re.fullmatch("[0-9a-f]{32}", found.fingerprint)


def test_a_finding_is_not_noise_unless_it_says_so():
    assert not Finding("x-check", "error", "message", "advice", "fingerprint").noise


def test_a_finding_about_a_task_cites_its_last_change():
    wall = Wall()
    wall.task("ada", "t")
    claim = wall.claim("bo", "t")
    wall.wait(60)
    [last] = read(wall).only("in-doubt").evidence
    assert (last.line, last.hash) == (3, claim.hash.hex())


def test_a_resolve_is_noted_with_its_reason():
    wall = Wall()
    wall.task("ada", "t")
    wall.resolve("ada", "t", 0, "cancel", reason="paid by hand")
    assert "paid by hand" in read(wall).only("resolved").message
