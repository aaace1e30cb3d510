"""threads.py REPORT RUN: each name of a thread has the share that `perf report --sort comm` gives it.

REPORT is from `opreport --by=command,thread --json`. The shell that starts the parts is left out.
"""

import sys
from collections import Counter

from recording import finish, margin, parts_of_threads, read_report

STARTER = "play"
POINTS = 0.02


def main(report_path: str, run: str) -> None:
    parts = parts_of_threads(run)
    perf: Counter[str] = Counter()
    with open(f"{run}/perf.names", encoding="utf-8", errors="replace") as file:
        for line in file:
            fields = [field.strip() for field in line.split("\t")]
            if len(fields) == 3 and fields[1].split(":")[0] in parts and fields[2] != STARTER:
                perf[fields[2]] += int(fields[0])

    samples: Counter[str] = Counter()
    for group in read_report(report_path)["groups"]:
        if group["command"] != STARTER:
            samples[(group["thread"] or "").strip()] += group["samples"][0]
    total = sum(samples.values())
    if total < 200 or not perf:
        sys.exit(f"only {total} samples, and {len(perf)} names from perf")

    faults: Counter[str] = Counter()
    farthest = 0.0
    for name in {*perf, *samples}:
        share, perf_share = samples[name] / total, perf[name] / sum(perf.values())
        mean = (share + perf_share) / 2
        farthest = max(farthest, abs(share - perf_share))
        if abs(share - perf_share) > POINTS + margin(2 * mean * (1 - mean) / total):
            faults[f"the thread {name} has {share:.1%}, where perf gives {perf_share:.1%}"] += 1
    finish(f"{total} samples of {len(samples)} names, within {100 * farthest:.1f} points of perf", faults)


if __name__ == "__main__":
    main(*sys.argv[1:])
