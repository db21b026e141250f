"""The public names are a promise, and the manual's tables must match the program."""

import inspect
import re

from typer.main import get_command

import boardkit
import boardkit.adapter
import boardkit.testing
from boardkit import AsyncClient, AsyncLease, Client, Lease, limits
from boardkit_cli.main import build_app
from support.programs import ROOT

PUBLIC = {
    boardkit: """
        AsyncClient AsyncLease AsyncWorker Client AsyncLock Identity Lease Lock Worker
        Entry Finding Head Member NewTask Post Receipt Report Task
        Policy Requirement Waiver load_policy verify verify_receipt Situation steal_from_slowest
        Erased Unreadable InDoubt ResultLost Retry TryAgain current_lease
        BoardBehind BoardMissing BoardUnreachable BoardkitError FinalFailure HistoryRewritten
        IdConflict InvalidInput InvalidKey LeaseLost LimitExceeded NoSuchTask NotPermitted
        PossiblyCommitted Refused StorageError TaskFailed TimedOut WrongBoard __version__
    """,
    boardkit.adapter: """
        AppendTooLarge Board CursorLost Flow Page Reply Request Transient WebBoard call exchange
    """,
    boardkit.testing: "FaultProxy Faults MemoryBoard Simulation simulate",
}


def page(name):
    return (ROOT / "docs/reference" / name).read_text()


def methods(cls):
    members = inspect.getmembers(cls, inspect.isfunction)
    return {name: method for name, method in members if not name.startswith("_")}


def test_the_public_names():
    for module, names in PUBLIC.items():
        assert sorted(module.__all__) == sorted(names.split())
        assert all(getattr(module, name) for name in module.__all__)


def test_the_async_classes_mirror_the_blocking_ones():
    def parameters(cls):
        return {name: inspect.signature(each).parameters for name, each in methods(cls).items()}

    assert parameters(AsyncClient) == parameters(Client)
    assert parameters(AsyncLease) == parameters(Lease)


def test_every_method_and_command_is_in_the_reference():
    for name in (*methods(Client), *methods(Lease)):
        assert re.search(rf"`{name}[(`]", page("sdk.md")), name
    for name, command in get_command(build_app()).commands.items():
        for words in [f"{name} {each}" for each in getattr(command, "commands", ())] or [name]:
            assert re.search(f"`{words}[ `]", page("cli.md")), words


def test_the_table_of_limits_is_the_module():
    rows = re.findall(r"`([A-Z0-9_]+)` (\d+(?:,\d{3})*)( MiB)?", page("limits.md"))
    table = {
        name: int(value.replace(",", "")) * (limits.MIB if unit else 1)
        for name, value, unit in rows
    }
    assert table == {k: v for k, v in vars(limits).items() if k.isupper() and k != "MIB"}
