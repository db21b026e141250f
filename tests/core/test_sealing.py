"""Section 10, for those who hold a key: secrets, boxes and masks."""

import hmac
import json
from base64 import b64decode, b64encode
from hashlib import sha256

import pytest
from nacl.public import SealedBox
from nacl.secret import Aead

from boardkit import Identity, InvalidInput, Unreadable
from boardkit.format import sealing
from boardkit.format.payloads import boxed_names
from boardkit.format.writer import draft
from boardkit.limits import STORED_BYTES
from boardkit.sync.read.catch_up import ready_to_read
from boardkit.sync.read.places import Places
from boardkit.sync.stores import Outbox
from boardkit.sync.write.commit import commit
from boardkit.sync.write.sealing import unsigned
from boardkit.sync.write.secrets import hand_out, masking, secret_to_seal_under
from boardkit.sync.write.session import Session
from boardkit.testing.memory import MemoryBoard
from core.reading import disagreeing, read_alone
from support.virtual_time import World
from support.walls import Wall, key_of, seed_of, signing_key_of

FIRST, SECOND, THIRD = (bytes([n]) * 32 for n in (1, 2, 3))
LABEL = sealing.Label("b" * 32, key_of("ada"), "post", "00000000-0000-0000-0000-000000000000")
ASSOCIATED = f"{LABEL.board} {LABEL.key} post {LABEL.id}".encode()
ADA = Identity(seed_of("ada"), "ada")


def id_of(secret):
    return sha256(b"boardkit secret" + secret).hexdigest()


def box_for(reader, secret):
    public = signing_key_of(reader).verify_key.to_curve25519_public_key()
    return b64encode(SealedBox(public).encrypt(secret)).decode()


def opened_by(reader, box):
    return SealedBox(signing_key_of(reader).to_curve25519_private_key()).decrypt(b64decode(box))


def give(wall, secret, *readers, holding=None, **fields):
    boxes = {key_of(each): box_for(each, holding or secret) for each in readers}
    wall.add("olga", "secret", {"secret": id_of(secret), "for": boxes}, **fields)


@pytest.fixture
def wall():
    wall = Wall("private")
    wall.grant("olga", "ada", "post")
    return wall


def state_for_ada(wall):
    state = read_alone(wall).reader
    state.keyring.opener = lambda: ADA
    return state


@pytest.mark.parametrize(("length", "padded"), [(2, 64), (64, 64), (65, 128)])
def test_a_box_holds_the_fields_padded_to_64_bytes_and_bound_to_its_entry(length, padded):
    text = b"x" * length
    box = sealing.seal(FIRST, LABEL, text)
    assert Aead(FIRST).decrypt(box[24:], ASSOCIATED, box[:24]) == text.ljust(padded)


def test_sealed_has_the_secrets_id_and_the_box_or_its_blob():
    box, name = b"a box", sha256(b"a box").hexdigest()
    assert sealing.sealed_field(FIRST, box, False) == {"secret": id_of(FIRST), "box": "YSBib3g="}
    in_store = sealing.sealed_field(FIRST, box, True)
    assert in_store == {"secret": id_of(FIRST), "blob": name, "bytes": 5}
    assert sealing.blob_named({"sealed": in_store}) == (name, 5)


@pytest.mark.parametrize(
    ("fields", "is_blob"),
    [
        ({"bytes": 1}, True),
        ({"bytes": 24 + STORED_BYTES + 16}, True),
        ({"bytes": 24 + STORED_BYTES + 17}, False),
        ({"bytes": 0}, False),
        ({"bytes": True}, False),
        ({"blob": 5}, False),
        ({"blob": "b" * 65}, False),
        ({"box": ""}, False),
    ],
)
def test_a_blob_has_a_name_and_a_length_in_place_of_the_box(fields, is_blob):
    sealed = {"blob": "b" * 64, "bytes": 104} | fields
    assert (sealing.blob_named({"sealed": sealed}) is not None) == is_blob


@pytest.mark.parametrize("sealed", [{}, {"box": "YSBi b3g="}, "box"])
def test_a_box_is_in_standard_base64(sealed):
    with pytest.raises(sealing.DoesNotOpen):
        sealing.box_in({"sealed": sealed})


def unsealed(text, associated=ASSOCIATED):
    body = {"thread": "a", "text": "in the clear", "sealed": {}}
    return sealing.unsealed(FIRST, LABEL, body, bytes(Aead(FIRST).encrypt(text, associated)))


def test_only_the_kinds_private_fields_are_taken_from_a_box_and_they_replace_the_bodys():
    opened = unsealed(b' {"text": "hidden", "thread": "b", "input": 1}')
    assert opened == {"thread": "a", "text": "hidden"}


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (b64encode(b"{}"), "not a JSON object"),
        (b'{"text": 5}', "`text` to be a string"),
        (b'{"text": "\xff"}', "not UTF-8$"),
    ],
)
def test_a_box_opens_only_to_one_object_under_the_rules_of_section_3(text, why):
    with pytest.raises(sealing.DoesNotOpen, match=why):
        unsealed(text)


def test_a_box_opens_for_no_other_entry():
    with pytest.raises(sealing.DoesNotOpen, match="another entry"):
        unsealed(b"{}", ASSOCIATED.replace(b"post", b"task"))


def test_a_reader_uses_a_box_only_if_it_holds_the_secret_with_that_id(wall):
    give(wall, FIRST, "ada", holding=SECOND)
    give(wall, b"short", "ada")
    spaced = {key_of("ada"): " " + box_for("ada", FIRST)}
    wall.add("olga", "secret", {"secret": id_of(FIRST), "for": spaced})
    state = state_for_ada(wall)
    assert [state.keyring.secret(id_of(each)) for each in (FIRST, b"short")] == [None, None]
    give(wall, FIRST, "ada")
    give(wall, FIRST, "ada", holding=SECOND)
    state.feed(wall.lines[-2] + wall.lines[-1])
    assert state.keyring.secret(id_of(FIRST)) == FIRST
    assert state_for_ada(wall).keyring.secret(id_of(FIRST)) == FIRST


def test_a_secret_is_held_only_once_the_log_has_made_it(wall):
    state = read_alone(wall).reader
    state.keyring.opener = lambda: pytest.fail("there is nothing to open")
    state.keyring.hold(FIRST)
    assert state.keyring.secret(id_of(FIRST)) is None
    give(wall, FIRST)
    state.feed(wall.lines[-1])
    assert state.keyring.secret(id_of(FIRST)) == FIRST


def test_a_key_that_cannot_open_boxes_gets_no_secret(wall):
    class InAgent:
        key = ADA.key

        def opening_key(self):
            return None

    give(wall, FIRST, "ada")
    keyring = read_alone(wall).reader.keyring
    assert keyring.secret(id_of(FIRST)) is None
    keyring.opener = InAgent
    assert keyring.secret(id_of(FIRST)) is None


def test_a_reader_opens_a_box_and_a_blob_that_has_its_name(wall):
    give(wall, FIRST, "ada")
    id = wall.new_id()
    associated = f"{wall.id} {key_of('olga')} post {id}".encode()
    box, other = (
        bytes(Aead(FIRST).encrypt(json.dumps({"text": t}).encode(), associated)) for t in "ab"
    )
    sealed = {"secret": id_of(FIRST), "box": b64encode(box).decode()}
    wall.add("olga", "post", {"thread": "a", "sealed": sealed}, id=id)
    state = state_for_ada(wall)
    entry = state.history[3]
    assert (state.value_at(3).text, state.keyring.is_erased(entry)) == ("a", False)

    entry.body["sealed"] = {
        "secret": id_of(FIRST),
        "blob": sha256(box).hexdigest(),
        "bytes": len(box),
    }
    assert state.keyring.body_with(entry, box)["text"] == "a"
    for blob, why in ((other, "cut or changed"), (None, "not in the store")):
        with pytest.raises(sealing.DoesNotOpen, match=why):
            state.keyring.body_with(entry, blob)


def writer(wall):
    """ada, who has read the wall."""
    session = Session(
        Places(MemoryBoard(wall.text)),
        World(),
        signer=lambda: ADA,
        opener=lambda: ADA,
        outbox=Outbox,
    )
    session.host.run(ready_to_read(session, session.deadline()))
    return session


def handed_out(session, newcomer=None):
    """For each `secret` entry that it writes: the id, and the boxes."""
    size = session.replica.head.size
    session.host.run(hand_out(session, commit, newcomer))
    return [(e.body["secret"], e.body["for"]) for e in session.replica.history.after(size - 1)]


def test_a_writer_seals_under_the_last_secret_that_it_holds_and_that_is_not_retired(wall):
    give(wall, FIRST, "ada")
    give(wall, SECOND, "ada")
    give(wall, THIRD, "olga")
    give(wall, bytes(32), "ada", seen=disagreeing(wall))
    assert secret_to_seal_under(writer(wall)) == SECOND


def test_after_a_revocation_a_writer_makes_a_new_secret_for_those_who_are_left(wall):
    wall.grant("olga", "bo", "read")
    give(wall, FIRST, "olga", "ada", "bo")
    wall.grant("olga", "bo")
    wall.add("olga", "grant", {"key": "0" * 64, "scopes": ["read"]})  # It is no key.
    session = writer(wall)
    [(made, boxes)] = handed_out(session)
    assert set(boxes) == {key_of("olga"), key_of("ada")}
    secret = opened_by("olga", boxes[key_of("olga")])
    assert (id_of(secret), len(secret), secret_to_seal_under(session)) == (made, 32, secret)


def test_an_agent_that_accepts_a_rewritten_board_first_makes_a_new_secret(wall):
    give(wall, FIRST, "olga", "ada")
    session = writer(wall)
    session.start_afresh()
    session.host.run(ready_to_read(session, session.deadline()))
    [(made, _)] = handed_out(session)
    assert id_of(secret_to_seal_under(session)) == made != id_of(FIRST)


def test_a_writer_gives_what_it_holds_unless_the_makers_seen_disagrees(wall):
    give(wall, FIRST, "ada")
    give(wall, SECOND, "ada", seen=disagreeing(wall))
    give(wall, THIRD, "olga")
    [(given, boxes)] = handed_out(writer(wall))
    assert (given, list(boxes)) == (id_of(FIRST), [key_of("olga")])
    assert opened_by("olga", boxes[key_of("olga")]) == FIRST


def test_a_newcomer_gets_every_secret_whatever_boxes_it_has(wall):
    give(wall, FIRST, "olga", "ada")
    session = writer(wall)
    assert handed_out(session) == []
    [(given, boxes)] = handed_out(session, key_of("olga"))
    assert (given, list(boxes)) == (id_of(FIRST), [key_of("olga")])


def test_a_mask_is_made_with_the_first_secret(wall):
    give(wall, FIRST, "ada")
    wall.grant("olga", "bo")
    give(wall, SECOND, "ada")
    mask = masking(writer(wall))
    assert mask("é") == hmac.digest(FIRST, "boardkit maské".encode(), "sha256").hex()[:32]
    with pytest.raises(InvalidInput):
        mask("\ud800")


def test_there_is_no_mask_without_the_first_secret(wall):
    with pytest.raises(InvalidInput, match="only a private board"):
        masking(writer(Wall()))
    with pytest.raises(Unreadable, match="no secret yet"):
        masking(writer(wall))
    give(wall, FIRST, "olga")
    give(wall, SECOND, "ada")
    with pytest.raises(Unreadable, match="no mask"):
        masking(writer(wall))


def test_what_would_tell_of_a_result_goes_in_its_box():
    assert boxed_names("done", {"task": "t", "result_form": {}}) == ["result_form"]


@pytest.mark.parametrize("store", [None, "/srv/blobs"])
def test_a_writer_moves_the_private_fields_into_a_box(store):
    wall = Wall("private", store=store)
    wall.grant("olga", "ada", "work")
    give(wall, FIRST, "ada")
    session, id = writer(wall), wall.new_id()
    entry = draft("done", id, {"task": "t", "result": 7})
    seal = unsigned(session, entry, session.replica.head).seal
    body = seal.draft.body
    assert (set(body), body["sealed"]["secret"]) == ({"task", "sealed"}, id_of(FIRST))
    assert (seal.blob is not None, "blob" in body["sealed"]) == (bool(store), bool(store))
    box = seal.blob or b64decode(body["sealed"]["box"])
    text = Aead(FIRST).decrypt(box, f"{wall.id} {ADA.key} done {id}".encode())
    assert (json.loads(text), opened_by("ada", seal.own_box)) == ({"result": 7}, FIRST)


def test_only_a_private_boards_entry_with_a_private_field_is_sealed(wall):
    for board, body in ((wall, {"thread": "a"}), (Wall(), {"thread": "a", "text": "hello"})):
        session = writer(board)
        assert (
            unsigned(session, draft("post", wall.new_id(), body), session.replica.head).seal is None
        )


@pytest.mark.parametrize(("kind", "shown"), [("done", "sealed"), ("x-note", None)])
def test_a_receipt_shows_only_that_it_has_a_result_error(wall, kind, shown):
    session = writer(wall)
    entry = draft(kind, wall.new_id(), {"task": "t", "result_error": "it names the customer"})
    sent = unsigned(session, entry, session.replica.head).seal.draft
    assert sent.body.get("result_error") == shown
