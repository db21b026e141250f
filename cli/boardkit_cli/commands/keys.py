"""`keygen` and `whoami`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from boardkit_cli.connecting import load_identity
from boardkit_cli.options import AgentOption, Format, FormatOption, KeyOption
from boardkit_cli.output import hint, say_either

if TYPE_CHECKING:
    from boardkit import Identity


def keygen(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="Where to write the private key.")],
    name: Annotated[
        str | None, typer.Option(help="What it calls itself. By default, the file's name.")
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Make an Ed25519 key, in OpenSSH's format. No file is ever overwritten."""
    from boardkit.storage.identity import Identity, as_name

    identity = Identity.generate(as_name(path.stem) if name is None else name)
    identity.save(path)
    _describe(identity, output)
    hint(f"Use it with --key {path}, and share {path}.pub")


def whoami(
    key: KeyOption = None, agent: AgentOption = None, output: FormatOption = Format.TEXT
) -> None:
    """Show the name and the public key that your writes carry."""
    _describe(load_identity(key, agent), output)


def _describe(identity: "Identity", output: Format) -> None:
    fields = {"name": identity.name, "key": identity.key, "ssh": identity.ssh_public_key}
    say_either(output, fields, "\n".join(f"{label:6}{value}" for label, value in fields.items()))
