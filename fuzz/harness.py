"""What the atheris harnesses share. Each takes libFuzzer's options:

    python -m venv .tools/atheris && .tools/atheris/bin/pip install atheris pynacl
    .tools/atheris/bin/python fuzz/frames.py -max_total_time=60

A failing input is saved under .tools/fuzz. Turn it into a test.
"""

import hashlib
import sys
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]


def run(check, seeds):
    corpus = ROOT / ".tools" / "fuzz" / Path(sys.argv[0]).stem
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (corpus / hashlib.sha256(seed).hexdigest()).write_bytes(seed)
    atheris.instrument_all()
    atheris.Setup([*sys.argv, f"-artifact_prefix={corpus}-", str(corpus)], check)
    atheris.Fuzz()
