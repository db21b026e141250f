"""The checker of a fault run: what writers were told and readers saw, against the final text."""

from collections import Counter


def check_appends(text, acknowledged):
    """Problems with `acknowledged`, which maps each line sent to the position where it ends."""
    problems = [
        f"acknowledged at {end}, but not there: {line!r}"
        for line, end in acknowledged.items()
        if text[end - len(line) : end] != line
    ]
    unknown = set(text.splitlines(keepends=True)) - set(acknowledged)
    return problems + [f"never acknowledged: {line!r}" for line in unknown]


def check_no_repeats(text):
    counts = Counter(line for line in text.splitlines() if line)
    return [f"there {count} times: {line[:80]!r}" for line, count in counts.items() if count > 1]


def check_readers(text, seen_texts):
    return [f"reader {n} saw another history" for n, seen in enumerate(seen_texts) if seen != text]


def check_posts(posts, receipts):
    """Problems with `receipts`. Both are lists of (index in the log, text)."""
    lost, extra = Counter(receipts) - Counter(posts), Counter(posts) - Counter(receipts)
    return [f"receipt with no post: {each}" for each in lost] + [
        f"post with no receipt: {each}" for each in extra
    ]
