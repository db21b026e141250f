"""Faults done to real servers under load. benchmarks/faults.py runs them at full size."""

import errno
import random
import shutil
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager

import httpx

from boardkit.server.stores import open_database
from server.fleet import Fleet
from support.postgres import Postgres
from support.server import Server


def kill_sqlite_server(folder, writers, kills):
    with Server(folder / "boards.db") as server, Fleet([server], writers, folder) as fleet:
        _kill_in_turn([server], fleet, kills)
        return _with_integrity_check(fleet.finish(), server)


def kill_servers_then_primary(folder, writers, kills):
    with ExitStack() as stack:
        primary = stack.enter_context(Postgres())
        standby = stack.enter_context(Postgres(standby_of=primary))
        url = primary.new_database(standby)
        servers = [stack.enter_context(Server(url)) for _ in range(3)]
        fleet = stack.enter_context(Fleet(servers, writers, folder))
        _kill_in_turn(servers, fleet, kills)
        primary.kill()
        fleet.wait_until(lambda: fleet.failures[503], "the servers miss their database")
        standby.promote()
        fleet.wait_for_progress()
        return fleet.finish()


def fill_disk(folder, writers, disk):
    """`disk` is a `SmallDisk` or a `FileSizeLimit`."""
    with Server(disk.folder / "boards.db") as server, Fleet([server], writers, folder) as fleet:
        with disk.full(server):
            fleet.wait_until(lambda: fleet.failures[disk.status] > writers, "appends are refused")
            httpx.get(f"{server.url}/b/bare", trust_env=False).raise_for_status()
        fleet.wait_for_progress()
        # And once more, with a crash while it is full.
        before = fleet.failures[disk.status]
        with disk.full(server):
            fleet.wait_until(lambda: fleet.failures[disk.status] > before, "appends are refused")
            server.kill()
            server.start()
            httpx.get(f"{server.url}/b/bare", trust_env=False).raise_for_status()
        fleet.wait_for_progress()
        return _with_integrity_check(fleet.finish(), server)


class SmallDisk:
    """A tmpfs, really filled."""

    name, status = "a full tmpfs", 507

    def __init__(self, folder):
        self.folder = folder

    @contextmanager
    def full(self, server):
        ballast = self.folder / "ballast"
        with ballast.open("wb", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(2**20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        yield
        ballast.unlink()


class FileSizeLimit:
    """For those who may not mount: the server may write to no file. Linux only."""

    name, status = "RLIMIT_FSIZE", 503

    def __init__(self, folder):
        self.folder = folder

    @contextmanager
    def full(self, server):
        import resource

        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
        yield
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)


@contextmanager
def disk_to_fill(folder):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield FileSizeLimit(folder)
        return
    try:
        yield SmallDisk(folder)
    finally:
        subprocess.run(["umount", folder], check=True)


def _kill_in_turn(servers, fleet, kills):
    for turn in range(kills):
        time.sleep(random.uniform(0, 0.1))  # Not always just after an acknowledgement.
        server = servers[turn % len(servers)]
        server.kill()
        server.start()
        fleet.wait_for_progress()


def _with_integrity_check(verdict, server):
    with closing(open_database(str(server.db), as_is=True)) as database, database.reading() as sql:
        damage = [line for (line,) in sql("PRAGMA integrity_check") if line != "ok"]
    return verdict._replace(problems=verdict.problems + damage)
