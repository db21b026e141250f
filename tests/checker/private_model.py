"""Keeps a generated private board's log right, and notes which conditions of section 10 it meets.

It gives no verdict on section 10: there the two readers are each other's check.
"""

from unittest.mock import patch

from core.model import ALL_SCOPES, FIELDS, KEY, Model, equal, matches

_ENDING_FIELDS = ["result", "error", "error_types", "reason"]
PRIVATE_FIELDS = {
    "post": ["text", "data", "file"],
    "task": ["input"],
    **{kind: ["checkpoint"] for kind in ("renew", "release")},
    **dict.fromkeys(("done", "fail", "resolve"), _ENDING_FIELDS),
    "approval": ["reason"],
    "x-note": ["note"],
}
CONDITIONS = {
    *(f"clear {field}" for fields in PRIVATE_FIELDS.values() for field in fields),
    *(f"clear {kind}" for kind in PRIVATE_FIELDS),
    *["null field", "null field of an x- kind", "grant to *", "stale grant to *", "only read"],
    *["revocation", "revocation of a stranger", "revocation by a stale grant"],
    *["secret made", "secret given", "malformed secret", "malformed sealed"],
    *["made with a false seen", "made before a revocation was seen"],
    *["live secret", "unmade secret", "retirement seen", "retirement not seen"],
    *["retry that differs in sealed", "task that differs in sealed"],
}


class PrivateModel(Model):
    def __init__(self):
        self.met, self.makings, self.revocations, self.boxes = set(), {}, [], {}
        super().__init__(b"", 0)

    def take_open(self, frame):
        with patch.dict(FIELDS["open"], access=matches("public|members|private")):
            super().take_open(frame)
        if frame.index == 0:
            self.grants[0] = (0, frame.key, ALL_SCOPES | {"read"})

    def take_grant(self, entry):
        to, wanted = entry.body["key"], (ALL_SCOPES | {"read"}) & set(entry.body["scopes"])
        index, _, present = self.grant_in_force(to, len(self.log))
        is_stale = index >= entry.size
        given = set() if to == "*" else wanted & present if is_stale else wanted
        self.grants.append((entry.index, to, given))
        if to == "*" and wanted:
            self.met.add("stale grant to *" if is_stale else "grant to *")
        elif to != "*" and not given:
            self.revocations.append(entry.index)
            how = " of a stranger" if not present else " by a stale grant" if wanted else ""
            self.met.add(f"revocation{how}")

    def take_entry(self, entry, scopes, had):
        if entry.body is None:
            return
        sealed = self.boxes[entry.index] = entry.body.pop("sealed", None)
        if self.is_resealed(entry, self.find_accepted(entry.key, entry.id)):
            self.met.add("retry that differs in sealed")
        super().take_entry(entry, scopes, had)
        if self.accepted[-1] is not entry:
            return
        if scopes == {"read"}:
            self.met.add("only read")
        if entry.kind == "task" and self.is_resealed(entry, self.tasks[entry.body["task"]].made):
            self.met.add("task that differs in sealed")
        self.note_fields(entry)
        if sealed is not None:
            self.met.add(self.condition_of_box(entry, sealed))
        if entry.kind == "secret":
            self.met.add(self.take_secret(entry))

    def is_resealed(self, entry, first):
        same = first and first.kind == entry.kind and equal(first.body, entry.body)
        return same and self.boxes.get(first.index) != self.boxes[entry.index]

    def note_fields(self, entry):
        """A field counts only where it alone decides the finding."""
        present = [field for field in PRIVATE_FIELDS.get(entry.kind, ()) if field in entry.body]
        clear = [field for field in present if entry.body[field] is not None]
        if len(clear) == 1:
            self.met |= {f"clear {clear[0]}", f"clear {entry.kind}"}
        elif present and not clear:
            self.met.add("null field of an x- kind" if entry.kind == "x-note" else "null field")

    def take_secret(self, entry):
        id = entry.body.get("secret")
        if not matches(KEY)(id) or not isinstance(entry.body.get("for"), dict):
            return "malformed secret"
        if self.makings.setdefault(id, entry) is not entry:
            return "secret given"
        if not entry.agrees:
            return "made with a false seen"
        return "made before a revocation was seen" if self.retirements(entry) else "secret made"

    def retirements(self, making):
        later = [index for index in self.revocations if index >= making.size]
        return later if making.agrees else sorted([*later, making.index])

    def condition_of_box(self, entry, sealed):
        if not isinstance(sealed, dict) or not isinstance(sealed.get("secret"), str):
            return "malformed sealed"
        if sealed["secret"] not in self.makings:
            return "unmade secret"
        if not (retirements := self.retirements(self.makings[sealed["secret"]])):
            return "live secret"
        return "retirement seen" if retirements[0] < entry.size else "retirement not seen"
