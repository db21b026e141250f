"""Checks that the core's tests can fail: each wrong edit of a rule must be caught by one.

    python benchmarks/mutants.py [MODULE[:FUNCTION,…]]…

No file is edited. Each mutant lives in a forked process, and meets the tests of its module that
reach the edited statement, until one fails. A survivor needs a new test, or a reason in
equivalent_mutants.toml. Each module's counts are printed as it ends, so to resume a run, name the
modules that are left.
"""

import gc
import os
import resource
import signal
import sys
import time
import tomllib
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType

import hypothesis
import pytest
from _pytest.runner import runtestprotocol
from mutations import Mutant, mutants_of

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES = 4 * 2**30
#: For each module, its files in tests/core, the likeliest first. Where a module does other work
#: too, the functions and tables that hold the format's rules follow the colon.
TESTS_OF = {
    # Sections 1 to 6, and what the later sections add to the same code.
    "limits:CANDIDATE_CHARS,BODY_BYTES,BODY_DEPTH,NUMBER_CHARS,LABEL_CHARS,DURATION_SECONDS,"
    "CLOCK_LEAD_SECONDS,GUARDS,MOVES": "moves log guards frames bodies",
    "format/bodies": "bodies private",
    "format/frames": "frames",
    "format/kinds": "bodies members log tasks private",
    "format/merkle": "merkle log",
    "format/scanner": "frames",
    "format/signatures": "signatures parallel",
    "format/times:_EPOCH,_MILLISECOND,_LAST_MS,to_ms,format_time": "frames tasks",
    "format/writer": "writer",
    "state/entries": "entries threads bodies approvals private reader hostile",
    "state/findings": "findings log receipts entries",
    "state/ledger": "tasks receipts findings timers approvals steps locks guards private statuses",
    "state/log": "log findings reader",
    "state/members": "members stolen_keys private reader",
    "state/reader": "log members entries reader findings tasks threads frames approvals guards"
    " moves private",
    "state/receipts": "receipts approvals statuses",
    "state/sendings": "entries hostile bodies",
    "state/tasks": "tasks receipts timers approvals steps locks statuses private",
    "state/threads": "threads",
    # Section 7.
    "state/terms": "timers approvals locks statuses guards",
    "state/steps": "steps",
    "state/locks": "locks",
    "state/state:winning_claim,needs_approval,doubted_approver,was_asked_by_a_thief,is_due": (
        "timers approvals stolen_keys steps guards statuses"
    ),
    "work/clearance:_was_approved": "approvals",
    # Sections 8 and 9.
    "state/route": "guards moves",
    "sync/read/guards:starts_on,unanswered_starts,is_answered,is_requeue,is_despite,saw_it_win": (
        "guards"
    ),
    "work/announce:announce": "guards",
    "audit/checks/guards:_findings,_starts,_is_lost,_claimed_dones": "guards",
    "sync/read/places": "moves",
    # Section 10.
    "format/payloads:_PRIVATE,can_be_sealed,private_names,boxed_names": "private sealing",
    "format/sealing": "sealing private",
    "state/secrets": "private sealing",
    "state/keyring:secret,body_with,is_erased": "sealing private",
    "sync/write/secrets:secret_to_seal_under,_gifts,may_be_given,_giving,masking": "sealing",
    "sync/write/sealing:needs_seal,_seal": "sealing",
}


def run_pytest(names, *plugins):
    """Whether those files' tests pass."""
    files = [f"{ROOT}/tests/core/test_{each}.py" for each in names.split()]
    options = ["-x", "-s", "--assert=plain", "--noconftest", "--import-mode=importlib"]
    unused = ["-oaddopts=", "-pno:terminal", "-pno:cacheprovider", "-pno:faulthandler"]
    return pytest.main([*options, *unused, *files], list(plugins)) == 0


def forget_our_modules():
    for name in list(sys.modules):
        if name.partition(".")[0] in ("boardkit", "tests", "core", "support"):
            del sys.modules[name]


def passes(test):
    return not any(report.failed for report in runtestprotocol(test, log=False))


def codes_in(code):
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from codes_in(each)


def give_up(why):
    print(why)
    pytest.exit(why)


class Trial:
    """A pytest plugin. It runs a module's tests once, to see what they reach, and then mutates."""

    def __init__(self, module, scopes, files):
        self.path, self.scopes, self.files = str(ROOT / "boardkit" / f"{module}.py"), scopes, files
        #: The lines that each test runs. Under None are those that run on import.
        self.lines, self.test = defaultdict(set), None
        self.is_killed = {}

    def trace(self, frame, event, _):
        if frame.f_code.co_filename != self.path:
            return None
        self.lines[self.test].add(frame.f_lineno)
        return self.trace

    def pytest_collection(self):
        sys.settrace(self.trace)
        __import__(".".join(Path(self.path).relative_to(ROOT).with_suffix("").parts))

    def pytest_runtestloop(self, session):
        if session.testsfailed:
            give_up("the tests could not be collected")
        seconds = {}
        for self.test in session.items:
            began = time.process_time()
            if not passes(self.test):
                give_up(f"{self.test.nodeid} fails with no mutation")
            seconds[self.test] = time.process_time() - began
        sys.settrace(None)
        self.tests = sorted(seconds, key=seconds.get)
        self.cpu_seconds = 3 + int(2 * sum(seconds.values()))
        self.functions = [
            each
            for each in gc.get_objects()
            if type(each) is FunctionType and each.__code__.co_filename == self.path
        ]
        gc.freeze()  # Or each fork would copy all that a collection touches.
        self.check_with_no_edit()
        for mutant in mutants_of(self.path, self.scopes):
            self.is_killed[mutant.line, mutant.name] = self.kills(mutant)
        return True

    def check_with_no_edit(self):
        """A test that fails only in a fork, or on its second run, would kill every mutant."""
        code = compile(Path(self.path).read_bytes(), self.path, "exec")
        unedited = Mutant(0, "no edit", code, range(0))
        for way in ((self.import_anew, unedited), (self.swap_in, unedited, self.tests)):
            if self.first_failure(*way) is not None:
                give_up("a test fails in a forked process, with no mutation")

    def kills(self, mutant):
        if not self.lines[None].isdisjoint(mutant.statement):
            return self.first_failure(self.import_anew, mutant) is not None
        tests = [test for test in self.tests if not self.lines[test].isdisjoint(mutant.statement)]
        failure = self.first_failure(self.swap_in, mutant, tests) if tests else None
        if failure is not None:  # It is likely to catch the next mutant too.
            self.tests.remove(tests[failure])
            self.tests.insert(0, tests[failure])
        return failure is not None

    def import_anew(self, mutant):
        forget_our_modules()
        load = SourceFileLoader.get_code
        SourceFileLoader.get_code = lambda loader, name: (
            mutant.code if loader.path == self.path else load(loader, name)
        )
        return [partial(run_pytest, name) for name in self.files.split()]

    def swap_in(self, mutant, tests):
        """Far quicker than an import. Inner functions come with the code of the outer one."""
        codes = {(each.co_qualname, each.co_firstlineno): each for each in codes_in(mutant.code)}
        for function in self.functions:
            if "<" not in (old := function.__code__).co_qualname:
                function.__code__ = codes[old.co_qualname, old.co_firstlineno]
        return [partial(passes, test) for test in tests]

    def first_failure(self, prepare, mutant, *arguments):
        """The place of the step that failed, crashed or hung in a forked process. None if none."""
        reading, writing = os.pipe()
        if not (pid := os.fork()):
            try:
                resource.setrlimit(resource.RLIMIT_CPU, (self.cpu_seconds,) * 2)
                resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                for stream in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
                for step in prepare(mutant, *arguments):
                    os.write(writing, b".")
                    signal.alarm(4 * self.cpu_seconds)  # A mutant may wait for ever.
                    if not step():
                        os._exit(1)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(writing)
        status = os.waitpid(pid, 0)[1]
        begun = len(os.read(reading, 2**16))
        os.close(reading)
        if not begun:
            give_up(f"this mutant could not be made: {mutant.name}")
        if os.WIFSIGNALED(status):  # It counts as killed, but a very busy machine could do that.
            print(f"ended by {signal.Signals(os.WTERMSIG(status)).name}: {mutant.name}", flush=True)
        return begun - 1 if status else None


def set_up():
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    sys.path.insert(0, str(ROOT))
    sys.dont_write_bytecode = False
    # Finding the smallest failing example would take far longer than finding one.
    phases = [hypothesis.Phase.explicit, hypothesis.Phase.generate]
    hypothesis.settings.register_profile("first-failure", phases=phases)
    hypothesis.settings.load_profile("first-failure")


def judge(module, scopes, files, listed):
    """Prints what needs attention, and returns how many mutants met each fate."""
    trial, tally = Trial(module, scopes, files), Counter()
    if not run_pytest(files, trial) or not trial.is_killed:
        sys.exit(f"no verdict on {module}: check its name and functions, and run its tests")
    unused = {name for name in listed if not scopes or name.partition(":")[0] in scopes}
    for (line, name), is_killed in trial.is_killed.items():
        fate = "killed" if is_killed else "equivalent" if name in listed else "survived"
        tally[fate] += 1
        if fate == "equivalent":
            unused.remove(name)
        elif fate == "survived":
            print(f"survived at line {line}: {module}.{name}")
    for name in sorted(unused):
        print(f"listed, but killed or gone: {module}.{name}")
    return tally + Counter({"wrongly listed": len(unused)})


def in_words(tally):
    return ", ".join(f"{count:,} {fate}" for fate, count in sorted(tally.items()))


def main(wanted):
    text = (ROOT / "benchmarks" / "equivalent_mutants.toml").read_text(encoding="utf-8")
    listed = defaultdict(set)
    for name in (name for group in tomllib.loads(text)["group"] for name in group["mutants"]):
        listed[name.partition(".")[0]].add(name.partition(".")[2])
    rows = {row.partition(":")[0]: row for row in TESTS_OF}
    if unknown := {each.partition(":")[0] for each in [*wanted, *listed]} - set(rows):
        sys.exit(f"{', '.join(unknown)}: the modules are {', '.join(rows)}")
    total = Counter()
    for each in wanted or rows:
        row, began = rows[module := each.partition(":")[0]], time.monotonic()
        scopes = each.partition(":")[2] or row.partition(":")[2]
        # A process for each, so that no module's run is slowed by what the others left behind.
        with ProcessPoolExecutor(1, initializer=set_up) as pool:
            arguments = module, scopes and scopes.split(","), TESTS_OF[row], listed[module]
            tally = pool.submit(judge, *arguments).result()
        print(f"{module}: {in_words(tally)}, in {time.monotonic() - began:.0f} s", flush=True)
        total += tally
    print(in_words(total))
    return 1 if total["survived"] or total["wrongly listed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
