"""Shows that a hostile board costs time and memory in proportion to its length.

    python benchmarks/hostile.py [--cli] [--shrink FACTOR] [NAME…]

Each board is read at full size and at a quarter of it, in a process with caps on CPU time and
memory. Growth is the cost per byte at full size over that at a quarter, after taking off what an
empty board costs: 1 is linear, and 4 would be quadratic.
"""

import argparse
import json
import sys
from collections import Counter

from measuring import MB, measure, print_table
from sample_boards import board_file

from boardkit.state.reader import Reader
from boardkit.state.threads import reply_trees
from core.hostile_boards import HOSTILE
from support.walls import Wall, time_text

MOST_CPU_SECONDS = 300
MOST_BYTES = 3000 * MB
# Tables double as they fill, and a root costs the logarithm of its size.
MOST_GROWTH = 1.5
# Below these, a difference from the empty board is noise.
LEAST_SECONDS, LEAST_BYTES = 0.05, 10 * MB
BROKEN = "WRONG FINDINGS, OR PAST A CAP"


def read_with_the_core(path):
    counts, posts = Counter(), []

    def count(finding):
        counts[finding.code] += finding.count

    def keep(entry):
        if entry.kind == "post":
            posts.append(entry)

    reader = Reader(on_finding=count, on_entry=keep)
    with open(path, "rb") as file:
        reader.feed_all(iter(lambda: file.read(2**20), b""))
    for finding in reader.standing_findings(Wall().now_ms):
        count(finding)
    assert sum(1 for _ in reply_trees(posts)) == len(posts)
    print(json.dumps({"findings": [{"code": code, "count": n} for code, n in counts.items()]}))


def cost(path, expected, with_cli):
    """CPU seconds, peak bytes, and whether the findings were the expected ones."""
    cli = ["-m", "boardkit_cli", "verify", "--format", "json", "--now", time_text(0)]
    command = [sys.executable, *(cli if with_cli else [__file__, "--read"]), path]
    run = measure(*command, most_cpu_seconds=MOST_CPU_SECONDS, most_bytes=MOST_BYTES)
    found = Counter()
    for finding in json.loads(run.output)["findings"] if run.output else []:
        found[finding["code"]] += finding.get("count", 1)
    return run.cpu_seconds, run.peak_bytes, bool(run.output) and found == expected


def row(name, shrink, with_cli, empty):
    write, full_size, findings = HOSTILE[name]
    sizes = [full_size // shrink // 4, full_size // shrink]
    paths = [board_file(write, n) for n in sizes]
    small, large = (cost(p, findings(n), with_cli) for p, n in zip(paths, sizes, strict=True))
    small_bytes, large_bytes = (path.stat().st_size for path in paths)
    growths = [
        max(large[at] - empty[at], least) / max(small[at] - empty[at], least)
        for at, least in enumerate([LEAST_SECONDS, LEAST_BYTES])
    ]
    growths = [growth * small_bytes / large_bytes for growth in growths]
    verdict = "met" if max(growths) <= MOST_GROWTH else "MISSED"
    return [
        name.replace("_", " "),
        f"{sizes[1]:,}",
        f"{large_bytes / MB:,.0f}",
        f"{large[0]:.1f}",
        f"{large[1] / MB:,.0f}",
        *(f"{growth:.2f}" for growth in growths),
        verdict if small[2] and large[2] else BROKEN,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(HOSTILE))
    parser.add_argument("--cli", action="store_true", help="run `boardkit verify`, not the core")
    parser.add_argument("--shrink", type=int, default=1, help="divide every size by this")
    parser.add_argument("--read", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.read:
        return read_with_the_core(options.read)
    empty = cost(board_file(HOSTILE["reply_chain"].write, 0), {}, options.cli)
    rows = (row(name, options.shrink, options.cli, empty) for name in options.names or HOSTILE)
    heading = ["Board", "n", "MB of text", "CPU s", "Peak MB", "Time growth", "Memory growth", ""]
    return any(each[-1] == BROKEN for each in print_table(heading, rows))


if __name__ == "__main__":
    sys.exit(main())
