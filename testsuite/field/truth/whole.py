"""whole.py STACKS ROOT: how many samples there are, and how many in 1,000 have a whole stack.

A stack is whole if its outermost frame is where binutils say that a process or a thread starts: at
a binary's entry point, or in clone(). stacks.py writes STACKS, and the binaries are under ROOT. The
places where the others end go to the standard error.
"""

import functools
import os
import re
import subprocess
import sys
from collections import Counter

START_BYTES = 96  # the size of clone()'s symbol leaves out the new thread's part


@functools.cache
def starts(path: str) -> list[range]:
    if not os.path.isfile(path):
        return []
    text = subprocess.run(["readelf", "-hsW", path], capture_output=True, text=True, check=False).stdout
    entries = re.findall(r"Entry point address: +0x(\w+)", text)
    clones = re.findall(r": (\w+) +\d+ FUNC .* \d+ (?:__)?clone(?:@.*)?$", text, re.MULTILINE)
    return [range(int(start, 16) & ~1, int(start, 16) + START_BYTES) for start in entries + clones]


def main(stacks: str, root: str) -> None:
    total = 0
    ends: Counter[str] = Counter()
    with open(stacks, encoding="utf-8") as lines:
        for line in lines:
            count, *frames = line.rstrip("\n").split("\t")
            image, _, address = frames[-1].rpartition("@")
            path = image if image.startswith(root) else root + image
            total += int(count)
            if not any(int(address, 16) in start for start in starts(path)):
                ends[frames[-1]] += int(count)
    for frame, samples in ends.most_common(10):
        print(samples, "end at", frame, file=sys.stderr)
    print(total, 1000 * (total - ends.total()) // max(total, 1))


if __name__ == "__main__":
    main(*sys.argv[1:])
