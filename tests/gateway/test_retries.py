from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from agent_runtime_kit import ErrorKind
from agent_runtime_kit._gateway.retries import Retries
from agent_runtime_kit.adapter import VendorError

transient = st.sampled_from(["rate_limit", "server", "connection"]).map(ErrorKind)


def attempts(error, max_retries=None, *, answered=True):
    """Return the times at which a call is tried, if each attempt fails at once."""
    times = [0.0]
    retries = Retries(max_retries, 0.5, clock=lambda: times[-1])
    while (wait := retries.next_wait(error, answered, None)) is not None:
        times.append(times[-1] + wait)
    return times


@given(transient, st.none() | st.floats(0, 300))
def test_by_default_two_minutes_are_outlasted_and_a_named_wait_is_kept(kind, named):
    times = attempts(VendorError(kind, "", retry_after=named))
    assert 120 <= times[-1] <= 340
    assert all(b - a >= (named or 0) - 1e-9 for a, b in pairwise(times))


@given(transient, st.integers(0, 30), st.booleans())
def test_an_explicit_max_retries_counts(kind, max_retries, answered):
    assert len(attempts(VendorError(kind, ""), max_retries, answered=answered)) == max_retries + 1


def test_an_endpoint_that_never_answered_is_given_up_within_five_seconds():
    times = attempts(VendorError(ErrorKind.CONNECTION, ""), answered=False)
    assert len(times) > 1 and times[-1] < 5


def test_quota_is_never_retried():
    assert attempts(VendorError(ErrorKind.QUOTA, "", retry_after=1), 5) == [0]
