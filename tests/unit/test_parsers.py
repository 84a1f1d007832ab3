"""Durations, selectors, cron, key casing, JSON, request paths and protobuf."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rolecall.core.buckets import bucket_of
from rolecall.core.casing import to_snake
from rolecall.core.cron import next_time
from rolecall.core.documents import MAX_DEPTH, decode, depth
from rolecall.core.durations import parse_duration
from rolecall.core.kinds import Key, Kind
from rolecall.core.selectors import Requirement, Selector
from rolecall.proxy import protobuf
from rolecall.proxy.bodies import Body
from rolecall.proxy.target import RequestTarget

seeded = settings(derandomize=True, max_examples=150, deadline=None)


@seeded
@given(st.integers(0, 99), st.integers(0, 99), st.integers(0, 9999))
def test_a_duration_is_the_sum_of_its_parts(hours, minutes, millis):
    expected = hours * 3600 + minutes * 60 + millis / 1000
    assert parse_duration(f"{hours}h{minutes}m{millis}ms") == pytest.approx(expected)


@pytest.mark.parametrize("text", ["", "5", "-1s", "1d", "s", "1 s", "1e3s", "9" * 30 + "h", "1mm5"])
def test_a_bad_duration_is_quoted(text):
    with pytest.raises(ValueError, match=f"'{text}' is not a duration"):
        parse_duration(text)


@seeded
@given(st.text("0123456789.hmsun+- ", max_size=12))
def test_a_duration_is_refused_or_is_a_number(text):
    with suppress(ValueError):
        assert parse_duration(text) >= 0
        assert text.rstrip("hmsun") != text or text in ("0", "+0")


WORDS = st.text("ab-./", min_size=1, max_size=4)
REQUIREMENTS = st.builds(
    Requirement, WORDS, st.sampled_from(["In", "NotIn"]), st.tuples(WORDS, WORDS)
) | st.builds(Requirement, WORDS, st.sampled_from(["Exists", "DoesNotExist"]))


@seeded
@given(st.lists(REQUIREMENTS, max_size=4))
def test_a_selector_survives_its_text_form(requirements):
    selector = Selector(tuple(requirements))
    assert Selector.parse(str(selector)) == selector


@pytest.mark.parametrize(
    ("text", "matches"),
    [("a=1", True), ("a==2", False), ("a!=2", True), ("b!=2", True), ("b notin (1)", True),
     ("a in (2, 1),!b", True), ("a,b", False), ("", True)],
)  # fmt: skip
def test_selectors_match_as_in_kubernetes(text, matches):
    assert Selector.parse(text).matches({"a": "1"}) == matches


def times(expression, start, count):
    found = [datetime.fromisoformat(start)]
    for _ in range(count):
        found.append(next_time(expression, "Europe/Berlin", found[-1]))
    return [f"{time:%d %H:%M}" for time in found[1:]]


def test_a_daily_time_fires_once_at_both_clock_changes():
    assert times("30 2 * * *", "2026-10-24T12:00Z", 2) == ["25 00:30", "26 01:30"]
    assert times("30 2 * * *", "2026-10-25T01:10Z", 1) == ["26 01:30"]
    assert times("30 2 * * *", "2026-03-28T12:00Z", 2) == ["29 01:00", "30 00:30"]


@seeded
@given(st.sampled_from(["* * * * *", "*/7 2 * * *", "@daily", "0 * * * *"]), st.integers(0, 600))
def test_the_next_time_is_always_later(expression, minutes):
    now = datetime(2026, 10, 24, 20, tzinfo=UTC) + timedelta(minutes=minutes)
    assert now < next_time(expression, "Europe/Berlin", now) < now + timedelta(hours=26)


@pytest.mark.parametrize(
    "expression", ["soon", "61 * * * *", "0 0 31 2 *", "* * * * * *", 5, ["a"]]
)
def test_a_bad_cron_expression_is_quoted(expression):
    with pytest.raises(ValueError, match="is not a cron expression") as raised:
        next_time(expression, "UTC", datetime.now(UTC))
    assert repr(expression) in str(raised.value)


@seeded
@given(st.text("abHTPURLIs12_- é", max_size=12))
def test_snake_case_changes_only_case_and_separators(key):
    letters = "".join(letter for letter in key.lower() if letter not in "_- ")
    assert to_snake(key).replace("_", "") == letters


def test_one_very_deep_object_leaves_its_neighbours_readable():
    deep = '{"a":[' * 4000 + '"]}\\""' + "]}" * 4000
    items = decode(f'{{"items":[{deep},{{"name":"[{{"}}]}}'.encode())["items"]
    assert depth(items[0]) > MAX_DEPTH
    assert items[1] == {"name": "[{"}


def test_buckets_are_the_same_in_every_release():
    keys = [Key(Kind("g", "v1", "K"), "ns", name) for name in "abcdef"]
    assert [bucket_of(key, 12) for key in keys] == [4, 2, 2, 9, 8, 3]


@pytest.mark.parametrize(
    ("request_line", "query", "expected"),
    [
        ("GET /apis/apps/v1", {}, ("get", "", "", "", "")),
        ("GET /api/v1/namespaces/n", {}, ("get", "namespaces", "", "n", "")),
        ("PUT /api/v1/namespaces/n/finalize", {}, ("update", "namespaces", "", "n", "finalize")),
        ("GET /api/v1/namespaces/n/pods/p/proxy/a/b", {}, ("get", "pods", "n", "p", "proxy")),
        ("GET /api/v1/pods", {"fieldSelector": "metadata.name=p"}, ("list", "pods", "", "p", "")),
        ("GET /api/v1/watch/pods", {}, ("watch", "pods", "", "", "")),
        ("GET /api/v1/pods", {"watch": "True"}, ("watch", "pods", "", "", "")),
        ("DELETE /apis/batch/v1/namespaces/n/jobs", {}, ("deletecollection", "jobs", "n", "", "")),
    ],
)
def test_what_a_request_is_about(request_line, query, expected):
    target = RequestTarget.parse(*request_line.split(), query)
    assert (
        target.verb,
        target.plural,
        target.namespace,
        target.name,
        target.subresource,
    ) == expected


CONFIG_MAP = (
    b'k8s\0\n\x0f\n\x02v1\x12\tConfigMap\x12\x0f\n\x03\n\x01a\x12\x08\n\x01k\x12\x03val\x1a\0"\0'
)
OWNER = {"apiVersion": "g/v1", "kind": "K", "name": "w", "uid": "u"}


@seeded
@given(st.dictionaries(st.text(max_size=5), st.text(max_size=300), max_size=3))
def test_what_is_added_to_protobuf_is_read_back(annotations):
    metadata = protobuf.read_metadata(protobuf.extend_metadata(CONFIG_MAP, [OWNER], annotations))
    assert metadata == {
        "name": "a",
        "uid": "",
        "annotations": annotations,
        "ownerReferences": [OWNER],
    }


@seeded
@given(st.binary(max_size=30), st.sampled_from([b"", protobuf.MAGIC, b'{"metadata":']))
def test_a_body_that_cannot_be_read_is_passed_on_unchanged(noise, start):
    body = Body.parse(start + noise)
    assert body.metadata or body.extended([OWNER], {"a": "b"}) == start + noise


def test_an_owner_is_not_added_twice():
    raw = json.dumps({"metadata": {"ownerReferences": [OWNER]}}).encode()
    assert Body.parse(raw).extended([OWNER], {}) == raw
