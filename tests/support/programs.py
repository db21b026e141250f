"""Outside programs and data that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"


def unavailable(what):
    """Skip the test and say why. CI installs everything, so there this is a failure."""
    reason = f"{what} is not installed; .ci/run installs it"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    """The path of a program in .tools/bin or on PATH."""
    search = os.pathsep.join([str(TOOLS / "bin"), os.environ.get("PATH", "")])
    return shutil.which(name, path=search) or unavailable(name)


def vector_file(name):
    """A file of public test vectors, which are kept beside the checkout."""
    path = ROOT.parent / "shared" / "vectors" / name
    if not path.exists():
        pytest.skip(f"the public test vectors are not at ../shared/vectors ({name})")
    return path
