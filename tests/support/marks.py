import pytest


def slow(values):
    """Parameters that only `make test-slow` runs."""
    return [pytest.param(each, marks=pytest.mark.slow) for each in values]
