"""Notes and proofs, against the public vectors and against Go's sumdb packages."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pytest

from audit.scenes import save
from boardkit import Identity
from boardkit.format.merkle import Tree, leaf_hash
from boardkit.format.notes import Note, parse_head, parse_note
from boardkit.format.proofs import Prover, is_consistent, is_included
from support.programs import program, unavailable, vector_file
from support.walls import Wall

GO_PATH = Path("/usr/share/gocode")


def vectors(name):
    return json.loads(vector_file(name).read_text(encoding="utf-8"))


def hashes(proof):
    return [base64.b64decode(each) for each in proof or ()]


def test_the_inclusion_vectors():
    for case in vectors("rfc6962_inclusion.json"):
        leaf, root = hashes([case["leafHash"], case["root"]])
        ours = is_included(leaf, case["leafIdx"], case["treeSize"], root, hashes(case["proof"]))
        assert ours != case["wantErr"], case["file"]


def test_the_consistency_vectors():
    for case in vectors("rfc6962_consistency.json"):
        old, new = hashes([case["root1"], case["root2"]])
        ours = is_consistent(case["size1"], old, case["size2"], new, hashes(case["proof"]))
        assert ours != case["wantErr"], case["file"]


def test_the_signed_notes_and_real_checkpoints():
    signatures = proofs = 0
    for case in vectors("signed_notes.json") + vectors("real_checkpoints.json"):
        note = parse_note(case["note"])
        assert str(note) == case["note"]
        for name, _, encoded in (each.split("+", 2) for each in case["vkeys"]):
            key = base64.b64decode(encoded)
            if key[0] == 1:
                assert note.is_signed_by(name, key[1:].hex())
                assert not Note(f"x{note.text}", note.signatures).is_signed_by(name, key[1:].hex())
                signatures += 1
        if secret := case.get("test_skey"):
            signer = Identity(base64.b64decode(secret.split("+", 4)[4])[1:])
            assert Note(note.text).signed(name, signer) == note
        if given := case.get("inclusion"):
            _, head = parse_head(note)
            leaf, root = leaf_hash(base64.b64decode(given["leaf_b64"])), bytes.fromhex(head.root)
            assert is_included(leaf, given["index"], head.size, root, hashes(given["proof_b64"]))
            proofs += 1
    assert (signatures, proofs) == (8, 4)


def spoiled(proof):
    yield [*proof, bytes(32)]
    for at in range(len(proof)):
        yield [*proof[:at], bytes(32), *proof[at + 1 :]]
        yield proof[:at] + proof[at + 1 :]


def test_each_proof_holds_and_none_with_any_hash_spoiled():
    tree, leaves = Tree([]), []
    for size in range(1, 35):
        leaves.append(leaf_hash(bytes(size)))
        tree.append(leaves[-1])
        prover, root = Prover(leaves), tree.root(size)
        for index, leaf in enumerate(leaves):
            for check, claim, proof in (
                (is_included, (leaf, index), prover.inclusion(index)),
                (is_consistent, (index + 1, tree.root(index + 1)), prover.consistency(index + 1)),
            ):
                assert check(*claim, size, root, proof)
                assert not any(check(*claim, size, root, each) for each in spoiled(proof))


@pytest.mark.slow
def test_go_accepts_our_checkpoints_and_proofs(run):
    if not (GO_PATH / "src/golang.org/x/mod/sumdb").is_dir():
        unavailable("golang-golang-x-mod-dev")
    source = Path(__file__).with_name("sumdb_check.go")
    settings = {"GOPATH": str(GO_PATH), "GO111MODULE": "off", "GOCACHE": os.path.abspath("cache")}
    subprocess.run(
        [program("go"), "build", "-o", "check", source], env=os.environ | settings, check=True
    )

    wall = Wall()
    for _ in range(12):
        wall.post("ada")
    signed = json.loads(run("checkpoint", save(wall), "--format=json").out)

    def go_says(receipt):
        command = ["./check", signed["verifier_key"]]
        return subprocess.run(command, input=json.dumps(receipt), capture_output=True, text=True)

    for index in range(1, wall.size):
        receipt = json.loads(run("prove", "wall.txt", index).out)
        assert receipt["checkpoint"] == signed["checkpoint"]
        assert go_says(receipt).stdout == f"boardkit/{wall.id} 13\n"
    for fault in (
        {"checkpoint": receipt["checkpoint"].replace("\n13\n", "\n14\n")},
        {"opening": receipt["opening"] | {"index": 1}},
        {"seen_proof": receipt["seen_proof"][::-1]},
    ):
        assert go_says(receipt | fault).returncode == 1
