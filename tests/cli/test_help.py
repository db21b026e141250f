"""Help, usage errors and shell completion: what typer does for us, at any version we allow."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from boardkit_cli.main import build_app
from support.cli import boardkit
from support.programs import program


def every_command(words, command):
    yield pytest.param(words, command, id=" ".join(words) or "boardkit")
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from every_command((*words, word), subcommand)


COMMANDS = list(every_command((), get_command(build_app())))


@pytest.mark.parametrize(("words", "command"), COMMANDS)
def test_a_flag_shows_no_value(words, command):
    shown = re.sub(r"\x1b\[[\d;]*m", "", boardkit(*words, "--help", process=False).stdout)
    flags = {each.opts[0]: each.help for each in command.params if getattr(each, "is_flag", False)}
    for flag, meaning in (flags | {"--help": "Show"}).items():
        [next_word] = re.findall(rf"^\W+{flag} +(?:--no-\S+ +)?(\S+)", shown, re.MULTILINE)
        assert next_word == meaning.split()[0], flag


@pytest.mark.parametrize(("words", "command"), COMMANDS)
def test_a_missing_argument_or_an_unknown_option_is_wrong_use(words, command):
    if any(each.required for each in command.params):
        assert "Missing" in boardkit(*words, exits=2, process=False).stderr
    assert "No such option" in boardkit(*words, "--nonsense", exits=2, process=False).stderr


@pytest.mark.slow
def test_bash_completes_commands_and_flags_once_completion_is_installed(tmp_path):
    script = """
        boardkit --install-completion >&2 && source ~/.bashrc
        offer() {
            COMP_WORDS=(boardkit "$@") COMP_CWORD=$#
            $(complete -p boardkit | cut -d' ' -f5) boardkit
            echo "${COMPREPLY[@]}"
        }
        offer ver; offer task cl; offer post wall.txt --bl
    """
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    offered = subprocess.check_output(
        [program("bash"), "-c", script],
        env=os.environ | {"PATH": search_path, "HOME": str(tmp_path)},
        text=True,
    )
    assert offered.splitlines() == ["verify", "claim", "--blind"]


def test_the_help_leads_with_a_few_commands():
    shown = re.sub(r"\x1b\[[\d;]*m", "", boardkit("--help", process=False).stdout)
    first_panel = shown.partition("Start here")[2].partition("Tasks and posts")[0]
    names = re.findall(r"(?m)^\W (\w+) ", first_panel)
    assert names == ["demo", "init", "run", "status", "approve", "verify"]
