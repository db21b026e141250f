import json
import logging
import sys
from types import SimpleNamespace

import pytest

from boardkit_cli.main import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


@pytest.fixture
def run(capsys, monkeypatch):
    """The command line, in this process."""
    monkeypatch.setattr(logging.getLogger("boardkit"), "handlers", [])

    def run(*arguments, exits=0):
        monkeypatch.setattr(sys, "argv", ["boardkit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == exits, (out, err)
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def verdict(run):
    """The JSON report of `verify`, with its findings' codes as `codes`."""

    def verdict(*arguments, exits=0):
        report = json.loads(run("verify", *arguments, "--format", "json", exits=exits).out)
        return report | {"codes": [each["code"] for each in report["findings"]]}

    return verdict
