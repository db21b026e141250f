"""Prints how many receipts a second obsigna verifies. Run it with a Python that has obsigna.

Only `verify_chain` is timed, so starting Python and parsing the receipts count in its favour.
"""

import sys
import time

import obsigna


def main(count):
    keys = obsigna.generate_key_pair()
    receipts, previous = [], None
    for sequence in range(1, count + 1):
        chain = obsigna.Chain(sequence=sequence, previous_receipt_hash=previous, chain_id="bench")
        content = obsigna.CreateReceiptInput(
            issuer=obsigna.Issuer(id="did:agent:ada"),
            principal=obsigna.Principal(id="did:user:olga"),
            action=obsigna.ActionInput(type="filesystem.file.read", risk_level="low"),
            outcome=obsigna.Outcome(status="success"),
            chain=chain,
        )
        unsigned = obsigna.create_receipt(content)
        receipts.append(obsigna.sign_receipt(unsigned, keys.private_key, "did:agent:ada#key"))
        previous = obsigna.hash_receipt(receipts[-1])
    started = time.perf_counter()
    verdict = obsigna.verify_chain(receipts, keys.public_key)
    print(count / (time.perf_counter() - started))
    return not verdict.valid


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
