"""python -m tests.fuzzing"""

import argparse
import sys
import time
from collections import Counter

from .cases import KINDS, Case, numbered_cases
from .supervisor import FINDING, supervise


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzzing", description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000, help="models and checkpoints")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--only", choices=KINDS, help="skip the other kinds")
    parser.add_argument("--replay", metavar="KIND:SEED:NUMBER", help="one case, in this process")
    options = parser.parse_args()
    if options.replay:
        kind, seed, number = options.replay.split(":")
        print(Case(kind, int(seed), int(number)).run())
        return 0

    cases = numbered_cases(options.seed, options.first, options.cases)
    counts, slowest, began = Counter(), None, time.perf_counter()
    for result in supervise(case for case in cases if options.only in (None, case.kind)):
        counts[result.case.kind, result.outcome] += 1
        slowest = result if slowest is None or result.seconds > slowest.seconds else slowest
        if result.outcome == FINDING:
            print(f"FINDING: --replay {result.case}\n{result.details}\n", flush=True)
        if counts.total() % 10_000 == 0:
            print(f"{counts.total():,} cases", file=sys.stderr)
    for (kind, outcome), count in sorted(counts.items()):
        print(f"{kind:<12}{outcome:<30}{count:>8,}")
    findings = sum(counts[kind, FINDING] for kind in KINDS)
    print(f"{counts.total():,} cases in {time.perf_counter() - began:.0f} s: {findings} findings")
    if slowest:
        print(f"the slowest was {slowest.case}, at {slowest.seconds:.2f} s")
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
