#!/usr/bin/env python3
"""Sends the same valid and invalid requests to Penstock and to Apache Kafka, and compares the replies.

The cases are in parity/cases, and a deliberate difference is declared beside its request.
Needs the packages of requirements.txt.
"""

import argparse
import contextlib
import textwrap
import traceback

import parity.cases  # noqa: F401
from harness import ROOT, HarnessError, Kafka, Penstock, run_script
from parity import access
from parity.session import CASES, Case, Session, Target
from parity.transcript import Step, differences, summary

SETTINGS = {
    **access.SETTINGS,
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "100",
    "offsets.topic.num.partitions": "4",
    "transaction.state.log.num.partitions": "4",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
    "node.id": "1",
    # With their defaults, timing would decide which heartbeat brings a new assignment.
    "group.consumer.assignment.interval.ms": "0",
    "group.consumer.assignor.offload.enable": "false",
}
MOST_LINES = 25


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the cases whose names hold one of these")
    parser.add_argument("--list", action="store_true", help="print the cases' names, and stop")
    parser.add_argument("--verbose", action="store_true", help="print every step and every difference")
    parser.add_argument(
        "--kafka", nargs=2, metavar="HOST:PORT", help="both listeners of a scratch Kafka with these SETTINGS"
    )
    return parser.parse_args()


def play(case: Case, prefix: str, target: Target, reference: Target) -> tuple[list[Step], list[str]]:
    """The steps of one case on one broker, and why it broke off if it did."""
    with contextlib.closing(Session(target, reference.versions, prefix)) as session:
        try:
            case(session)
        except Exception:
            broker = "Kafka" if target is reference else "Penstock"
            return session.transcript.steps, [f"broke off on {broker}: {traceback.format_exc(-2)}"]
        return session.transcript.steps, [] if session.transcript.steps else ["nothing was recorded"]


def unsent(penstock: Target) -> list[str]:
    advertised = [(api, version) for api, versions in penstock.versions.items() for version in versions]
    return [
        f"no case sends {api} v{version}"
        for api, version in advertised
        if (api, version) not in penstock.sent
    ]


def undocumented(declared: set[str]) -> list[str]:
    page = (ROOT / "docs" / "protocol.md").read_text()
    return [
        f"docs/protocol.md has no row for: {each}" for each in sorted(declared) if f"| {each} |" not in page
    ]


def report(name: str, problems: list[str], verbose: bool) -> bool:
    print("FAILED" if problems else "ok    ", name, flush=True)
    shown = problems if verbose else problems[:MOST_LINES]
    for problem in shown:
        print(textwrap.indent(problem, "    "))
    if len(shown) < len(problems):
        print(f"    and {len(problems) - len(shown)} more")
    return not problems


def main() -> int:
    arguments = parse_arguments()
    names = [name for name in CASES if any(part in name for part in arguments.names or [""])]
    if not names:
        raise HarnessError("no case has such a name: see --list")
    if arguments.list:
        print(*names, sep="\n")
        return 0
    results, compared, declared = [], 0, set[str]()
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(Penstock(SETTINGS, cores=2))
        addresses = arguments.kafka or stack.enter_context(Kafka(SETTINGS)).addresses.values()
        kafka, penstock = Target(*addresses, lags=True), Target(*ours.addresses.values(), lags=False)
        for number, name in enumerate(names):
            theirs, their_trouble = play(CASES[name], str(number), kafka, kafka)
            steps, trouble = play(CASES[name], str(number), penstock, kafka)
            results.append(
                report(name, [*their_trouble, *trouble, *differences(theirs, steps)], arguments.verbose)
            )
            compared += len(theirs)
            declared |= {each for step in theirs for each, _ in step.declared}
            for step in theirs if arguments.verbose else []:
                print(f"       {step.where}: {summary(step)}")
            # Raises, with Penstock's last words, if the case has ended it.
            _ = ours.pid
        if not arguments.names:
            results.append(report("every advertised version is sent", unsent(penstock), arguments.verbose))
    results.append(report("every difference is documented", undocumented(declared), arguments.verbose))
    print(f"\n{compared} replies compared, with {len(declared)} deliberate differences")
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    run_script(main)
