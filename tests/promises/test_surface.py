"""A program written against a release keeps working. Adding a name needs no edit of the list."""

import json
from dataclasses import dataclass
from uuid import uuid4

import pytest

from promises import surface
from promises.shown import Manual
from support.programs import ROOT

LIST = ROOT / "fixtures" / "released" / "surface.jsonl"


def broken(part, today):
    lines = map(json.loads, LIST.read_text().splitlines())
    released = {name: facts for each, name, facts in lines if each == part}
    assert released
    return list(surface.broken(released, dict(today)))


def test_functions_classes_and_their_parameters():
    assert broken("library", surface.library()) == []


def test_commands_and_flags():
    assert broken("commands", surface.commands()) == []


def test_mcp_tools(tmp_path):
    assert broken("tools", surface.tools(tmp_path)) == []


def test_server_routes(shared_server):
    assert broken("routes", surface.routes(shared_server.url, uuid4().hex)) == []


async def awaited(text, thread="general", *, wait=1): ...


@pytest.mark.parametrize(
    ("today", "complaint"),
    [
        (lambda text, thread="general", *, wait=1, new=None: 0, None),
        (lambda text="", thread="general", wait=1.0: 0, None),
        (lambda text, thread="general": 0, "post(wait) is gone"),
        (lambda words, thread="general", *, wait=1: 0, "post(text) is gone"),
        (lambda text, *, thread="general", wait=1: 0, "post(thread) had ['position 1']"),
        (lambda text, new=0, thread="general", *, wait=1: 0, "post(thread) had ['position 1']"),
        (lambda text, /, thread="general", *, wait=1: 0, "post(text) had ['by name']"),
        (lambda text, thread="general", *, wait=2: 0, "post(wait) had ['default 1']"),
        (lambda text, thread="general", *, wait=1, new: 0, "post(new) is now required"),
        (awaited, "post had ['called']"),
    ],
)
def test_the_comparison_allows_additions_and_nothing_else(today, complaint):
    released = dict(surface.describe("post", lambda text, thread="general", *, wait=1: 0))
    found = list(surface.broken(released, dict(surface.describe("post", today))))
    assert found[0].startswith(complaint) if complaint else found == []


@dataclass
class Note:
    text: str

    def __post_init__(self):
        self.size = len(self.text)


def test_fields_and_attributes_are_described():
    assert {"Note.text", "Note.size", "Note(text)"} <= dict(surface.describe("Note", Note)).keys()


MANUAL = Manual("""
## Notes

`Note(text)` has a `text`. In prose, size is only a word.

## Something else

`size`

## What you get back

Only these fields are public.

| `Page` | `notes` |

A `Page` is filled up to a `limit`.
""")


@dataclass
class Page:
    notes: list[Note]
    limit: int


def test_a_release_lists_only_what_its_manual_shows_with_that_class():
    def listed(cls):
        return dict(surface.describe(cls.__name__, cls, MANUAL)).keys()

    assert listed(Note) == {"Note", "Note(text)", "Note.text"}
    assert listed(Page) == {"Page", "Page.notes"}


def test_a_class_that_only_boardkit_makes_may_change_all_but_its_shown_fields():
    @dataclass
    class Rewritten:
        number: int
        notes: list

    released = dict(surface.describe("Page", Page, MANUAL))
    assert list(surface.broken(released, dict(surface.describe("Page", Rewritten)))) == []
    assert list(surface.broken(released, dict(surface.describe("Page", Note)))) == [
        "Page.notes is gone"
    ]
