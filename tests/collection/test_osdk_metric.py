"""From a role's task to the operator's /metrics."""

from harness import fetch
from rolecall.testing import free_port

GAUGE = {"name": "stock", "description": "d", "gauge": {"set": 1}}


def metric(name, rest):
    return f"- operator_sdk.util.osdk_metric: {{name: {name}, description: d, {rest}}}\n"


def test_each_type_of_metric_is_served_under_its_own_name(op):
    op.env["http_proxy"] = f"http://127.0.0.1:{free_port()}"
    op.role(
        metric("unused", "counter: {}"),
        metric("sold", "counter: {add: 2.5}"),
        metric("stock", "gauge: {set: 7}"),
        metric("stock", "gauge: {set: 0}"),
        metric("shelves", "gauge: {increment: true}, labels: {aisle: 3}"),
        metric("wait", "histogram: {observe: 2}"),
        metric("basket", "summary: {observe: 3}"),
        metric("sold", "gauge: {set: 1}") + "  register: refused\n  ignore_errors: true\n",
        metric("planned", "gauge: {set: 1}") + "  check_mode: true\n",
        '- note: {saw: "{{ refused.status_code }}"}\n',
    )
    op.start()
    op.create({})
    op.until("Successful")
    lines = fetch(f"{op.metrics}/metrics")[1].splitlines()
    served = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    wanted = {"unused": 0, "sold": 2.5, "stock": 0, 'shelves{aisle="3"}': 1}
    wanted |= {"wait_sum": 2, "basket_sum": 3}
    assert {name: float(served[name]) for name in wanted} == wanted
    assert "planned" not in served
    assert int(op.saw(1)[0]) == 400


def test_a_task_gives_exactly_one_type(module):
    assert "exactly one" in module("osdk_metric", {**GAUGE, "counter": {}})["msg"]
    assert "exactly one" in module("osdk_metric", {"name": "n", "description": "d"})["msg"]


def test_an_address_where_nothing_listens_is_named(module):
    address = f"http://127.0.0.1:{free_port()}/metrics"
    assert f"to {address}: " in module("osdk_metric", {**GAUGE, "address": address})["msg"]
