"""The ceiling: nothing but PyNaCl's check, on all cores. Prints signatures a second.

python benchmarks/bare_loop.py COUNT

Only the loop is timed, so starting Python and making the signatures count in its favour.
"""

import multiprocessing
import os
import sys
import time

from nacl.signing import SigningKey

SIGNED_BYTES = 103  # What Ed25519 is given for a frame of any length.


def check(count, ready):
    keys = [SigningKey.generate() for _ in range(40)]
    signed = [(key.verify_key, key.sign(os.urandom(SIGNED_BYTES))) for key in keys * 25]
    ready.wait()
    for number in range(count):
        key, message = signed[number % len(signed)]
        key.verify(message)


def main(count):
    cores = len(os.sched_getaffinity(0))
    ready = multiprocessing.Barrier(cores + 1)
    share = count // cores
    workers = [multiprocessing.Process(target=check, args=(share, ready)) for _ in range(cores)]
    for worker in workers:
        worker.start()
    ready.wait()
    started = time.perf_counter()
    for worker in workers:
        worker.join()
    print(share * cores / (time.perf_counter() - started))
    return any(worker.exitcode for worker in workers)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
