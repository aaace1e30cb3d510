"""shares.py REPORT HOME RUN...: each part's share of the samples is its share of the CPU time.

The kernel's accounts and a sampler differ for reasons that are nobody's fault: a timer counts time
that a hypervisor steals, a waking thread is charged before it runs, and cycles are not seconds.
`perf record -a` of the same run shows how far that went, so a figure may lie anywhere between the
kernel's and perf's, give or take the noise of sampling.
"""

import os
import sys
from collections import Counter

from recording import charged_seconds, finish, margin, part_of, read_perf, read_report

# A part's first process is a copy of the shell until its exec, and is charged for that too.
OUTSIDE_THE_PART = 0.02


def is_between(value: float, one: float, other: float, slack: float) -> bool:
    return min(one, other) - slack <= value <= max(one, other) + slack


def main(report_path: str, home: str, *runs: str) -> None:
    report = read_report(report_path)
    (column,) = report["columns"]
    samples: Counter[str] = Counter()
    for application in report["applications"]:
        if part := part_of(application["image"], home):
            samples[part] += application["samples"][0]
    total = sum(samples.values())
    if total < 200:
        sys.exit(f"only {total} samples are in {home}")

    charged: dict[str, float] = {}
    perf: dict[str, float] = {}
    for run in runs:
        for part, seconds in charged_seconds(run).items():
            charged[part] = charged.get(part, 0) + seconds
        for row in read_perf(run):
            perf[row.part] = perf.get(row.part, 0) + row.period / 1e9
    has_perf = os.path.exists(f"{runs[0]}/perf.report")
    if not has_perf:
        perf = charged
    elif not perf:
        sys.exit("perf's report has no sample of any part")

    faults: Counter[str] = Counter()
    figures = []
    for part, seconds in sorted(charged.items()):
        share, true_share = samples[part] / total, seconds / sum(charged.values())
        perf_share = perf.get(part, 0) / sum(perf.values())
        witness = f", perf {perf_share:.1%}" if has_perf else ""
        figures.append(f"{part} {share:.1%} (kernel {true_share:.1%}{witness})")
        if abs(perf_share - true_share) > 0.25:
            faults[f"perf is too far from the kernel's account of {part} to be a witness"] += 1
        slack = margin(true_share * (1 - true_share) / total) + OUTSIDE_THE_PART * true_share
        if not is_between(share, true_share, perf_share, slack):
            faults[f"the share of {part} is off by more than {slack:.1%}"] += 1

        if column["event"] == "TIMER":
            period = column["period"] / column["samples"] / 1e9
            sampled = samples[part] * period
            slack = margin(seconds * period) + OUTSIDE_THE_PART * seconds
            if not is_between(sampled, seconds, perf.get(part, 0), slack):
                faults[f"{part} has samples for {sampled:.3f} s; the kernel charged {seconds:.3f} s,"
                       f" and perf saw {perf.get(part, 0):.3f}"] += 1
    finish(f"{total} samples: " + ", ".join(figures), faults)


if __name__ == "__main__":
    main(*sys.argv[1:])
