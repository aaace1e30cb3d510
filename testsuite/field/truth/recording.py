"""The accounts of one run: the kernel's, perf's and ours. A run's directory holds them."""

import json
import math
import os
import re
import sys
from collections import Counter
from typing import Any, NamedTuple, NoReturn


class PerfRow(NamedTuple):
    part: str
    image: str  # its base name
    symbol: str
    samples: int
    period: int


def margin(variance: float) -> float:
    """Chance exceeds this less than once in 100,000 comparisons."""
    return 4.5 * math.sqrt(variance)


def part_of(application: str, home: str) -> str | None:
    match = re.match(re.escape(home) + r"/parts/([^/]+)/", application)
    return match[1] if match else None


def read_report(path: str) -> dict[str, Any]:
    """What `opreport --json` wrote."""
    with open(path, encoding="utf-8") as file:
        report: dict[str, Any] = json.load(file)
    for row in report.get("symbols", []):  # a suffix tells the builds at one path apart
        row["image"] = re.sub(r"#[0-9a-f]+$", "", row["image"])
    return report


def read_accounts(run: str) -> list[list[str]]:
    with open(f"{run}/accounts", encoding="utf-8") as file:
        return [line.split() for line in file]


def charged_seconds(run: str) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for part, _, user, system in read_accounts(run):
        seconds[part] = seconds.get(part, 0) + float(user) + float(system)
    return seconds


def parts_of_threads(run: str) -> dict[str, str]:
    """For each id of a thread that belongs to a part, that part."""
    parts = {pid: part for part, pid, _, _ in read_accounts(run)}
    with open(f"{run}/perf.forks", encoding="utf-8") as file:
        for child, parent in re.findall(r"FORK\(\d+:(\d+)\):\(\d+:(\d+)\)", file.read()):
            if parent in parts:
                parts[child] = parts[parent]
    return parts


def read_perf(run: str) -> list[PerfRow]:
    """The rows of `perf report` that belong to the parts' threads. Empty if perf did not run."""
    if not os.path.exists(f"{run}/perf.report"):
        return []
    parts = parts_of_threads(run)
    rows = []
    with open(f"{run}/perf.report", encoding="utf-8", errors="replace") as file:
        for line in file:
            fields = [field.strip() for field in line.split("\t")]
            if len(fields) == 5 and (part := parts.get(fields[2].split(":")[0])):
                rows.append(PerfRow(part, fields[3], fields[4][4:], int(fields[0]), int(fields[1])))
    return rows


def finish(summary: str, faults: Counter[str]) -> NoReturn:
    print(summary)
    for fault, _ in faults.most_common(20):
        print("wrong:", fault)
    sys.exit(1 if faults else 0)
