"""Real git: bare repositories, clones, a real sshd on loopback, and a `git` that misbehaves."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import pytest

from support.cli import eventually
from support.programs import program

REAL_GIT = shutil.which("git")


def git(folder, *words, **options):
    who = ("-c", "user.name=Ada", "-c", "user.email=ada@example.invalid")
    command = [REAL_GIT, "-C", str(folder), *who, *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def bare(folder, *options):
    path = Path(folder) / f"{uuid4().hex[:8]}.git"
    git(folder, "init", "--bare", "--template=", "--initial-branch=main", *options, path)
    return path


def clone(remote, path):
    """With one commit on main, as a project has."""
    git(remote.parent, "clone", "--template=", remote, path)
    if not git(path, "branch", "--remotes", "--list", "origin/main"):
        (path / "README").write_text("A project.\n")
        git(path, "checkout", "-B", "main")
        git(path, "add", "README")
        git(path, "commit", "--message", "Begin")
        git(path, "push", "origin", "main")
    return path


def write_script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def wrap_git(monkeypatch, folder, before=""):
    """`before` is shell, and $GIT the real one. Returns a function that gives each call's words."""
    log = folder / "git-calls"
    log.touch()
    script = f'GIT={shlex.quote(REAL_GIT)}\necho "$*" >> {log}\n{before}\nexec "$GIT" "$@"'
    write_script(folder / "bin" / "git", script)
    monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return lambda: [line.split() for line in log.read_text().splitlines()]


@contextmanager
def sshd():
    """Gives the start of an address. Until it ends, git's ssh has the key, and trusts the host."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        for key in ("host", "user"):
            subprocess.run(
                ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True
            )
        (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
        (folder / "client").write_text(
            f"IdentityFile {folder}/user\nIdentitiesOnly yes\nUserKnownHostsFile {folder}/known\n"
            f"KexAlgorithms curve25519-sha256\nHost loopback\nHostName 127.0.0.1\nPort {port}\n"
        )
        (folder / "server").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nUsePAM yes\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPasswordAuthentication no\n"
            f"KbdInteractiveAuthentication no\nMaxStartups 100\nSetEnv HOME={folder}\n"
        )
        with suppress(PermissionError):
            os.makedirs("/run/sshd", exist_ok=True)  # Root's sshd does not start without it.
        with (folder / "log").open("wb") as log:
            binary = os.path.realpath(program("sshd"))
            server = subprocess.Popen([binary, "-De", "-f", folder / "server"], stderr=log)
        try:
            eventually(lambda: server.poll() or "listening" in (folder / "log").read_text())
            assert server.poll() is None, (folder / "log").read_text()
            patch.setenv("GIT_SSH_COMMAND", f"ssh -F {folder}/client")
            yield f"git+ssh://{getpass.getuser()}@127.0.0.1:{port}"
        finally:
            server.kill()
            server.wait()
