"""Checks that the core's tests can fail: each wrong edit of a rule must be caught by one.

    python benchmarks/mutants.py [MODULE…]

It works on a copy in a temporary folder. Each mutant meets only the quick tests of its own module,
in a forked process that stops at the first failure. A survivor needs a new test, or a reason in
equivalent_mutants.toml.
"""

import os
import resource
import shutil
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

# Loaded once here, and not again in every forked process.
import hypothesis.strategies
import nacl.signing  # noqa: F401
import pytest
from mutations import mutants_of

ROOT = Path(__file__).resolve().parents[1]
COPIED = ["boardkit", "tests/core", "tests/support", "docs"]
MOST_CPU_SECONDS = 15
MOST_BYTES = 2 * 2**30
TESTS_OF = {
    "bodies": ["bodies"],
    "entries": ["entries", "threads", "hostile", "bodies"],
    "findings": ["findings", "log", "receipts", "entries"],
    "frames": ["frames"],
    "kinds": ["members", "log", "bodies"],
    "ledger": ["tasks", "receipts", "findings"],
    "log": ["log", "findings"],
    "members": ["members"],
    "merkle": ["merkle", "log"],
    "reader": ["log", "members", "entries", "reader", "findings", "tasks", "threads", "frames"],
    "receipts": ["receipts"],
    "scanner": ["frames"],
    "sendings": ["entries", "hostile", "bodies"],
    "signatures": ["signatures", "parallel"],
    "tasks": ["tasks", "receipts"],
    "threads": ["threads"],
    "times": ["frames", "tasks"],
    "writer": ["writer"],
}


def tests_pass(names):
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    try:
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        # Finding the smallest failing example would take far longer than finding one.
        phases = [hypothesis.Phase.explicit, hypothesis.Phase.generate]
        hypothesis.settings.register_profile("first-failure", phases=phases)
        hypothesis.settings.load_profile("first-failure")
        options = ["-x", "--tb=no", "--assert=plain", "--import-mode=importlib"]
        failed = any(pytest.main([*options, f"tests/core/test_{name}.py"]) for name in names)
        is_the_copy = Path(sys.modules["boardkit"].__file__).is_relative_to(Path.cwd())
        os._exit(failed or not is_the_copy)
    finally:
        os._exit(1)


def work_on_a_copy(folder):
    for name in COPIED:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    (folder.parent / "shared").symlink_to(ROOT.parent / "shared")
    os.chdir(folder)
    sys.path[:0] = [str(folder), str(folder / "tests")]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"


def survivors_in(module, tally):
    [path] = [
        each for name in ("format", "state") for each in Path("boardkit", name).glob(f"{module}.py")
    ]
    source = path.read_text(encoding="utf-8")
    sys.dont_write_bytecode = False
    if not tests_pass(TESTS_OF[module]):
        sys.exit(f"the tests of {module} fail with no mutation")
    # Python could take one mutant's compiled file for another's, written in the same second.
    sys.dont_write_bytecode = True
    for compiled in path.parent.glob(f"__pycache__/{module}.*"):
        compiled.unlink()
    for mutant in mutants_of(source):
        path.write_text(mutant.source, encoding="utf-8")
        if tests_pass(TESTS_OF[module]):
            yield mutant
        else:
            tally["killed"] += 1
    path.write_text(source, encoding="utf-8")


def main(modules):
    listed = (ROOT / "benchmarks" / "equivalent_mutants.toml").read_text(encoding="utf-8")
    equivalent = {name for group in tomllib.loads(listed)["group"] for name in group["mutants"]}
    tally = Counter({"killed": 0, "equivalent": 0, "survived": 0})
    with tempfile.TemporaryDirectory() as folder:
        work_on_a_copy(Path(folder).resolve() / "checkout")
        for module in modules or TESTS_OF:
            for mutant in survivors_in(module, tally):
                name = f"{module}.{mutant.name}"
                tally["equivalent" if name in equivalent else "survived"] += 1
                if name not in equivalent:
                    print(f"survived at line {mutant.line}: {name}", flush=True)
    print(", ".join(f"{count:,} {fate}" for fate, count in tally.items()))
    return 1 if tally["survived"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
