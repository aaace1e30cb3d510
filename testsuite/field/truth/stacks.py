"""stacks.py PPROF: prints each stack as its samples and then IMAGE@ADDRESS, innermost first.

Tabs separate the fields. A caller's address is its return address less one.
"""

import gzip
import sys
from collections.abc import Iterator
from typing import Any


def varints(stream: Iterator[int]) -> Iterator[int]:
    value = shift = 0
    for byte in stream:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def fields(message: bytes) -> dict[int, list[Any]]:
    """The values of a protocol buffer, by field number. pprof has only numbers and bytes."""
    found: dict[int, list[Any]] = {}
    stream = iter(message)
    numbers = varints(stream)
    for tag in numbers:
        number = next(numbers)
        value = bytes(next(stream) for _ in range(number)) if tag & 7 == 2 else number
        found.setdefault(tag >> 3, []).append(value)
    return found


def main(path: str) -> None:
    with gzip.open(path) as file:
        profile = fields(file.read())
    samples, mappings, locations = (map(fields, profile[number]) for number in (2, 3, 4))
    images = {mapping[1][0]: profile[6][mapping[5][0]].decode() for mapping in mappings}
    frames = {location[1][0]: f"{images[location[2][0]]}@{location.get(3, [0])[0]:x}"
              for location in locations}
    for sample in samples:
        count = next(varints(iter(sample[2][0])))
        print(count, *(frames[number] for number in varints(iter(sample[1][0]))), sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
