"""Three replicas against one on a role that mostly waits, and how soon work changes hands."""

import sys
import time

from bench import Progress, Report, cluster, for_each
from harness import fetch
from rolecall.testing import eventually

SHARDS, RESOURCES, WAIT_SECONDS, WORKERS = 12, 144, 2, 4


class Deployment:
    def __init__(self, op):
        self.op, self.replicas = op, {}
        op.role(f"- command: sleep {WAIT_SECONDS}\n")
        op.define()
        op.watch()

    def add(self):
        process = self.op.launch(
            f"--shards={SHARDS}",
            f"--max-concurrent-reconciles={WORKERS}",
            "--leader-election-id=lock",
            f"--leader-election-namespace={self.op.namespace}",
        )
        self.replicas[process] = self.op.metrics

    def shares(self):
        pages = (fetch(f"{url}/metrics")[1].splitlines() for url in self.replicas.values())
        held = "leader_election_master_status"
        return [sum(x.startswith(held) and x.endswith(" 1.0") for x in page) for page in pages]

    def balanced(self):
        even = [SHARDS // len(self.replicas)] * len(self.replicas)
        eventually(lambda: self.shares() == even, "the buckets are shared evenly", 120)

    def resources_a_second(self):
        """While every replica still has work: the hash does not deal quite evenly."""
        names = [f"w{number}" for number in range(RESOURCES)]
        progress = Progress(self.op)
        began = time.monotonic()
        for_each(lambda name: self.op.create({}, name), names)
        eventually(lambda: len(progress.ready) >= RESOURCES * 2 // 3, "two thirds are Ready", 600)
        rate = len(progress.ready) / (time.monotonic() - began)
        self.op.api.call("DELETE", self.op.path(""))
        time.sleep(WAIT_SECONDS + 1)
        return rate

    def seconds_to_take_over(self, end):
        process = next(iter(self.replicas))
        del self.replicas[process]
        began = time.monotonic()
        end(process)
        eventually(lambda: sum(self.shares()) == SHARDS, "every bucket is served", 120)
        return time.monotonic() - began


def main():
    report, rates = Report(), []
    with cluster() as project:
        for count in (1, 3):
            deployment = Deployment(project())
            for _ in range(count):
                deployment.add()
            deployment.balanced()
            rates.append(deployment.resources_a_second())
            report.row(f"{count} of 3 replicas: resources a second", rates[-1])
        report.row("three replicas over one", rates[1] / rates[0], at_least=2.5)
        killed = deployment.seconds_to_take_over(lambda process: process.kill())
        report.row("a killed replica's buckets are served again, s", killed, at_most=20)
        deployment.add()
        deployment.balanced()
        stopped = deployment.seconds_to_take_over(lambda process: process.terminate())
        report.row("a stopped replica's buckets are served again, s", stopped, at_most=3)
    return report.code


if __name__ == "__main__":
    sys.exit(main())
