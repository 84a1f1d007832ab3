from hypothesis import example, given, settings
from hypothesis import strategies as st

from rolecall.collections.ansible_collections.operator_sdk.util.plugins.modules import requeue_after
from rolecall.core.durations import parse_duration

PIECES = ["0", "1", "25", "999999", ".", "+", "-", " ", "ns", "us", "µs", "ms", "s", "m", "h", "d"]


def test_the_result_holds_the_period_in_check_mode_too(module):
    result = module("requeue_after", {"time": "1.5h500ms"}, check=True)
    assert (result["period"], result["changed"]) == ("1.5h500ms", False)


def test_a_number_without_a_unit_fails_the_task(module):
    assert "'5' is not a duration" in module("requeue_after", {"time": "5"})["msg"]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
@example("500ms")
@example("2562047h")
@example("2562048h")
@example("1s" * 33)
def test_the_module_accepts_exactly_what_the_operator_can_read(text):
    try:
        parse_duration(text)
    except ValueError:
        assert not requeue_after.is_duration(text)
    else:
        assert requeue_after.is_duration(text)
