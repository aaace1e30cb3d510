"""symbols.py REPORT HOME RUN: each image and function has the share that `perf report` gives it.

The two recordings are of one run, but have samples of their own, so the shares differ by chance.
"""

import functools
import os
import sys
from collections import Counter

from elf import open_elf
from recording import finish, margin, part_of, read_perf, read_report

KERNEL = "[kernel]"
GENERATED = "[generated]"


@functools.cache
def kernel_addresses() -> dict[str, str]:
    with open("/proc/kallsyms", encoding="utf-8") as file:
        return {fields[2]: fields[0] for fields in map(str.split, file) if fields[0].strip("0")}


def identify(image: str, name: str, paths: dict[str, str]) -> str:
    """The same text for all names of one function, since each tool picks its own among aliases."""
    if image == KERNEL:
        return kernel_addresses().get(name, name)
    elf = open_elf(paths.get(image, ""))
    symbols = elf.symbols.get(name.split("@")[0], []) if elf and "@plt" not in name else []
    # perf stretches a symbol with no size over whatever follows it. names.py judges those.
    return next((hex(symbol.start) for symbol in symbols if symbol.size), "")


def our_image(path: str) -> str:
    if path == "/proc/kallsyms" or path.endswith(".ko") or path.startswith("/sys/module/"):
        return KERNEL
    return os.path.basename(path) if path == "[vdso]" or open_elf(path) else GENERATED


def perf_image(name: str, symbol: str, paths: dict[str, str]) -> str:
    if name.startswith("[kernel") or (name.startswith("[") and symbol in kernel_addresses()):
        return KERNEL
    return GENERATED if name.startswith(("[JIT]", "perf-", "anon")) and name not in paths else name


def main(report_path: str, home: str, run: str) -> None:
    rows = [row for row in read_report(report_path)["symbols"] if part_of(row["application"], home)]
    paths = {os.path.basename(row["image"]): row["image"] for row in rows}
    ours: Counter[tuple[str, ...]] = Counter()
    theirs: Counter[tuple[str, ...]] = Counter()
    titles: dict[tuple[str, ...], str] = {}

    def add(counts: Counter[tuple[str, ...]], image: str, name: str, samples: int) -> None:
        function = identify(image, name, paths)
        counts[()] += samples
        counts[(image,)] += samples
        counts[image, function] += samples
        titles[(image,)] = image
        titles[image, function] = f"{name if function else 'code with no name'} in {image}"

    for row in rows:
        add(ours, our_image(row["image"]), row["mangled"] or "", row["samples"][0])
    for perf in read_perf(run):
        add(theirs, perf_image(perf.image, perf.symbol, paths), perf.symbol, perf.samples)
    if min(ours[()], theirs[()]) < 200:
        sys.exit(f"too few samples to compare: {ours[()]} of ours, and {theirs[()]} of perf's")

    faults: Counter[str] = Counter()
    widest = 0.0
    for key, title in titles.items():
        our_share, their_share = ours[key] / ours[()], theirs[key] / theirs[()]
        pooled = (ours[key] + theirs[key]) / (ours[()] + theirs[()])
        slack = margin(pooled * (1 - pooled) * (1 / ours[()] + 1 / theirs[()]))
        widest = max(widest, abs(our_share - their_share))
        if abs(our_share - their_share) > slack:
            faults[f"{title} has {our_share:.1%}, where perf gives {their_share:.1%}"] += ours[key]
    finish(f"{len(titles)} images and functions, at most {100 * widest:.1f} points from perf", faults)


if __name__ == "__main__":
    main(*sys.argv[1:])
