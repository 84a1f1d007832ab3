"""Clean-up runs before a resource goes, and only success lets it go."""

import pytest

from harness import UNREACHABLE

NAME = "example.com/cleanup"


def start(op, *cleanup):
    op.role("- note: {saw: main}\n")
    op.role(*cleanup, name="cleanup")
    op.start(finalizer={"name": NAME, "role": "cleanup"})


def test_the_finalizer_is_set_before_the_first_run_and_its_role_runs_last(op):
    start(op, "- note: {saw: cleanup}\n")
    op.create({})
    op.saw(1)
    assert op.api.get(op.path())["metadata"]["finalizers"] == [NAME]
    op.until("Successful")
    op.delete()
    op.gone(op.path())
    assert op.saw() == ["main", "cleanup"]


def test_a_finalizer_of_vars_alone_reuses_the_main_role(op):
    op.role("- note: {saw: \"{{ state | default('present') }}\"}\n")
    op.start(finalizer={"name": NAME, "vars": {"state": "absent"}})
    op.create({})
    op.until("Successful")
    op.delete()
    op.gone(op.path())
    assert op.saw() == ["present", "absent"]


def test_a_failing_finalizer_holds_the_resource_until_it_succeeds(op):
    start(op, "- note: {saw: cleanup}\n", f"- command: test -e {op.root}/allowed\n")
    op.create({})
    op.until("Successful")
    op.delete()
    op.saw(3)
    op.until("Failure")
    op.write("allowed", "")
    op.gone(op.path())


def test_other_finalizers_are_left_alone(op):
    start(op, "- note: {saw: cleanup}\n")
    op.create({}, finalizers=["example.com/other"])
    op.until("Successful")
    op.delete()
    op.saw(2)
    assert op.settled() == ["main", "cleanup"]
    assert op.api.get(op.path())["metadata"]["finalizers"] == ["example.com/other"]


def test_deleting_during_a_run_still_runs_the_finalizer(op):
    start(op, "- note: {saw: cleanup}\n")
    op.role("- note: {saw: main}\n", "- command: sleep 3\n")
    op.create({})
    op.saw(1)
    op.delete()
    op.gone(op.path())
    assert op.saw() == ["main", "cleanup"]


def test_a_deletion_while_the_operator_is_down_is_not_lost(op):
    start(op, "- note: {saw: cleanup}\n")
    op.create({})
    op.until("Successful")
    op.stop()
    op.delete()
    op.resume()
    op.gone(op.path())
    assert op.saw() == ["main", "cleanup"]


@pytest.mark.beyond
def test_a_rescued_failure_lets_the_resource_go(op):
    start(op, "- {block: [fail: {msg: handled}], rescue: [debug: {msg: fine}]}\n")
    op.create({})
    op.until("Successful")
    op.delete()
    op.gone(op.path(), seconds=20)


@pytest.mark.beyond
def test_clean_up_that_reached_no_host_holds_the_resource(op):
    start(op, "- note: {saw: cleanup}\n", UNREACHABLE)
    op.create({})
    op.until("Successful")
    op.delete()
    op.saw(3, seconds=20)
    assert op.api.get(op.path())
