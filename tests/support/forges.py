"""Real Gitea and real ntfy, on loopback, with every feature off that would reach outside."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from support.cli import eventually
from support.programs import program

_SQLITE = """
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
"""
_POSTGRES = """
DB_TYPE = postgres
HOST = {url.hostname}:{url.port}
NAME = {name}
USER = {url.username}
MAX_OPEN_CONNS = 40
MAX_IDLE_CONNS = 40
"""
_GITEA_SETTINGS = """
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
{database}
[security]
INSTALL_LOCK = true
DISABLE_WEBHOOKS = true
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[indexer]
ISSUE_INDEXER_TYPE = db
[openid]
ENABLE_OPENID_SIGNIN = false
[migrations]
ALLOWED_DOMAINS = none.invalid
[log]
LEVEL = Error
""" + "".join(
    f"[{feature}]\nENABLED = false\n"
    for feature in ("actions", "cron", "federation", "mailer", "mirror", "oauth2", "packages")
)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, health_url, folder, **options):
    log = Path(folder) / "output"
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder, **options)

    def answers():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(health_url, trust_env=False, verify=False).is_success

    try:
        eventually(answers, 120)
        yield
    finally:
        process.kill()
        process.wait()


class Gitea:
    def __init__(self, url, token):
        self.url, self.token = url, token
        self.repository = url.replace("://", f"://team:{token}@") + "/team/wall.git"

    def api(self, method, path, **body):
        headers = {"Authorization": f"token {self.token}"}
        options = {"json": body, "headers": headers, "trust_env": False, "timeout": 60}
        return httpx.request(method, f"{self.url}/api/v1{path}", **options).raise_for_status()

    def new_issue(self):
        return self.api("POST", "/repos/team/wall/issues", title="Receipts").json()["html_url"]


@contextmanager
def gitea(postgres_url=None):
    binary, port, parts = program("gitea"), _free_port(), urlsplit(postgres_url or "")
    with tempfile.TemporaryDirectory(prefix="gitea-") as folder:
        settings = Path(folder) / "app.ini"
        database = _POSTGRES if postgres_url else _SQLITE
        database = database.format(folder=folder, url=parts, name=parts.path[1:])
        settings.write_text(_GITEA_SETTINGS.format(folder=folder, port=port, database=database))
        options = {"env": {"HOME": folder, "PATH": os.defpath, "GITEA_WORK_DIR": folder}}
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            # Gitea refuses to run as root, and another user may not reach into the checkout.
            binary = shutil.copy(binary, folder)
            options["user"] = options["env"]["USER"] = "nobody"
            shutil.chown(folder, "nobody")
            shutil.chown(settings, "nobody")
        base, url = [binary, "--config", str(settings)], f"http://127.0.0.1:{port}"
        with running([*base, "web"], f"{url}/api/healthz", folder, **options):
            user = "--username team --email team@example.invalid --random-password --access-token"
            command = [*base, "admin", "user", "create", "--must-change-password=false"]
            made = subprocess.check_output([*command, *user.split()], cwd=folder, **options)
            server = Gitea(url, made.split()[-1].decode())
            server.api("POST", "/user/repos", name="wall")
            yield server


@contextmanager
def ntfy(*settings, cache="cache.db"):
    """Gives the base URL."""
    binary, port = program("ntfy"), _free_port()
    with tempfile.TemporaryDirectory(prefix="ntfy-") as folder:
        (Path(folder) / "server.yml").write_text("web-root: disable\n")
        command = [binary, "serve", "--config", "server.yml"]
        command += ["--cache-file", str(cache)] if cache else []
        url = f"http://127.0.0.1:{port}"
        command += ["--listen-http", f"127.0.0.1:{port}", *settings]
        with running(command, f"{url}/v1/health", folder, env={}):
            yield url
