"""Whose word counts: the keys of a signers file."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from hashlib import sha256
from itertools import islice, pairwise

from boardkit.audit.policy import Path
from boardkit.errors import InvalidInput
from boardkit.format.inert import quoted
from boardkit.format.signatures import NAMESPACE
from boardkit.limits import TYPED_FILE_BYTES
from boardkit.state.patterns import Pattern
from boardkit.storage.key_files import parse_public_key
from boardkit.storage.textfiles import read_bytes, sniff_encoding

_FIELD = re.compile(r'(?:"(?:\\"|[^"])*+"|[^\s"])++|"')
_KEY_TYPE = re.compile(r"(ssh|ecdsa|sk)-[\w@.-]+")
_HEX_KEY = re.compile("[0-9a-fA-F]{64}")
_OPTION = re.compile(r'([A-Za-z-]+)(?:="((?:\\"|[^"])*+)")?(?:,|$)')
_LIKE_AN_OPTION = re.compile(r"cert-authority(,|$)|(namespaces|valid-\w+)=", re.IGNORECASE)
_TIME = re.compile(r"([0-9]{8}(?:[0-9]{4}(?:[0-9]{2})?)?)(Z|UTC)?", re.IGNORECASE)
_FORM = "Each line is: NAME ssh-ed25519 AAAA…"


@dataclass(frozen=True, slots=True)
class Signers:
    """OpenSSH's allowed_signers file: `PRINCIPALS [OPTIONS] KEYTYPE KEY [COMMENT]` on each line."""

    source: str
    #: For each key in hex: its principals, and from when to when they hold, in milliseconds.
    lines: dict[str, list[tuple[str, float, float]]]
    #: Why each line that could not be read was passed over.
    skipped: list[str]
    sha256: str | None = None

    def principals(self, key: str, earliest_ms: float, latest_ms: float) -> tuple[str, ...]:
        """Of each line that allowed the key all the way from one time to the other."""
        return tuple(
            names
            for names, after, before in self.lines.get(key, ())
            if after <= earliest_ms and latest_ms <= before
        )

    def allow(self, key: str, earliest_ms: float, latest_ms: float) -> bool:
        return bool(self.principals(key, earliest_ms, latest_ms))

    def expires(self, key: str) -> bool:
        return any(before < math.inf for _, _, before in self.lines.get(key, ()))

    @property
    def every_principal(self) -> list[str]:
        return sorted({names for lines in self.lines.values() for names, _, _ in lines if names})

    @staticmethod
    def covers(principals: str, wanted: Pattern) -> bool:
        """Whether a key with these principals may sign under a name that fits the pattern."""
        names = filter(wanted.fits, (wanted.text, *_named(principals)))
        return any(_admits(principals, name) for name in names)

    def remarks(self) -> Iterator[str]:
        if self.skipped:
            more = f" (and {len(self.skipped) - 1:,} more)" if len(self.skipped) > 1 else ""
            yield f"signers: a line{more} allows nothing, as it cannot be read: {self.skipped[0]}."


def load_signers(path: Path) -> Signers:
    """A comment may be in any encoding, as ssh-keygen never looks at it."""
    data = read_bytes(path, "the signers file", TYPED_FILE_BYTES)
    signers = parse_signers(data.decode(sniff_encoding(data), "replace"), str(path))
    return replace(signers, sha256=sha256(data).hexdigest())


def parse_signers(text: str, source: str) -> Signers:
    """As in OpenSSH, a line that cannot be read allows nothing, and the others still count."""
    signers = Signers(source, {}, [])
    if text.lstrip().startswith("-----BEGIN"):
        text = parse_public_key(text, source) or text
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = line.strip().lstrip("\ufeff")
        if not line or line.startswith("#"):
            continue
        try:
            names, options, key = _parse_line(line)
            after = _time(options, "valid-after", -math.inf)
            before = _time(options, "valid-before", math.inf)
        except InvalidInput as fault:
            signers.skipped.append(f"{source}, line {number}: {fault.message}")
            continue
        is_for_us = _admits(options.get("namespaces", "*"), NAMESPACE)
        # An authority vouches for certificates, and frames carry none.
        is_for_us &= "cert-authority" not in options
        if key and is_for_us and (names is None or any(_named(names))):
            signers.lines.setdefault(key, []).append((names or "", after, before))
    if not signers.lines:
        fault_in_all = f"{source} allows no Ed25519 key to sign in the namespace {NAMESPACE}"
        raise InvalidInput(next(iter(signers.skipped), fault_in_all), _FORM)
    return signers


def _parse_line(line: str) -> tuple[str | None, dict[str, str], str | None]:
    """The principals, the options, and the key if it is Ed25519. A `.pub` line has only a key."""
    fields = [match[0] for match in islice(_FIELD.finditer(line), 4)]
    for at, (kind, blob) in enumerate(pairwise([*fields, ""][:4])):
        is_ssh = _KEY_TYPE.fullmatch(kind) and blob.startswith("AAAA")
        # A key may be in hex, as `boardkit members` prints it. So may a principal.
        if is_ssh or (_HEX_KEY.fullmatch(kind) and (at or not blob)):
            if '"' in fields[:at] or (at and _LIKE_AN_OPTION.match(fields[0])):
                raise InvalidInput("a name must come first, and any options after it")
            is_ours = kind == "ssh-ed25519" or not is_ssh
            return (
                fields[0].replace('"', "") if at else None,
                _options(fields[1]) if at == 2 else {},
                parse_public_key(f"{kind} {blob}" if is_ssh else kind, "it") if is_ours else None,
            )
    raise InvalidInput("there is no public key where one should be")


def _options(text: str) -> dict[str, str]:
    options: dict[str, str] = {}
    while text:
        match = _OPTION.match(text)
        name = match[1].lower() if match else ""
        valued = name in ("namespaces", "valid-after", "valid-before")
        if match is None or not (match[2] is not None if valued else name == "cert-authority"):
            raise InvalidInput(f"{quoted(text, 40)} is not an option of allowed signers")
        if name in options:
            raise InvalidInput(f"{name} is given twice")
        options[name], text = match[2] or "", text[match.end() :]
    return options


def _admits(patterns: str, name: str) -> bool:
    """OpenSSH's pattern list: one must fit, and none of those that begin with `!`."""
    negations = {
        pattern.startswith("!")
        for pattern in patterns.split(",")
        if fnmatchcase(name, pattern.removeprefix("!").replace("[", "[[]"))
    }
    return negations == {False}


def _named(principals: str) -> Iterator[str]:
    """Those of a line's principals that it does not take back."""
    given = (each for each in principals.split(",") if each and not each.startswith("!"))
    return (each for each in given if _admits(principals, each))


def _time(options: dict[str, str], name: str, default: float) -> float:
    """As in OpenSSH, a time with no Z is local."""
    if name not in options:
        return default
    match = _TIME.fullmatch(options[name])
    digits = match[1].ljust(14, "0") if match else ""
    try:
        rest = (int(digits[at : at + 2]) for at in range(4, 14, 2))
        month, day, hour, minute, second = rest
        zone = UTC if match and match[2] else None
        return (
            datetime(int(digits[:4]), month, day, hour, minute, second, 0, zone).timestamp() * 1000
        )
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(f"{name} must be a time, written YYYYMMDD[HHMM[SS]][Z]") from None
