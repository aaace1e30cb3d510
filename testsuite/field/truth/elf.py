"""What a binary says about its own code, read with binutils and none of the profiler's code."""

import bisect
import functools
import os
import re
import struct
import subprocess
from typing import NamedTuple


class Symbol(NamedTuple):
    name: str
    start: int
    size: int
    kind: str


class Section(NamedTuple):
    name: str
    start: int
    offset: int
    size: int


def readelf(option: str, path: str) -> str:
    return subprocess.run(["readelf", "-W", option, path], check=True, capture_output=True,
                          text=True, errors="replace").stdout


def read_symbols(path: str, *options: str) -> list[Symbol]:
    listing = subprocess.run(["nm", "--format=sysv", "--no-sort", "--defined-only", *options, path],
                             check=True, capture_output=True, text=True, errors="replace").stdout
    rows = re.findall(r"^([^@|\s]+)[^|\n]*\|(\w+)\| *(\S) *\| *([^|]*)\|(\w*)", listing, re.M)
    return [Symbol(name, int(start, 16), int(size or "0", 16), "IFUNC" if letter == "i" else kind)
            for name, start, letter, kind, size in rows if letter not in "aAN" and kind != "TLS"]


class Elf:
    """Addresses are link-time ones. Each table is read when it is first needed."""

    def __init__(self, path: str) -> None:
        self.path = path
        rows = re.findall(r"\] (\S+) +PROGBITS +(\w+) (\w+) (\w+) \w+ +W?A",
                          readelf("-S", path).replace("X86_64_UNWIND", "PROGBITS"))
        self.sections = [Section(row[0], *(int(n, 16) for n in row[1:])) for row in rows]

    def section_at(self, address: int) -> Section | None:
        return next((s for s in self.sections if 0 <= address - s.start < s.size), None)

    def in_plt(self, address: int) -> bool:
        section = self.section_at(address)
        return section is not None and section.name.startswith((".plt", ".iplt"))

    def read(self, address: int, size: int) -> bytes:
        section = self.section_at(address)
        if not section:
            return b""
        with open(self.path, "rb") as file:
            file.seek(section.offset + address - section.start)
            return file.read(size)

    @functools.cached_property
    def symbols(self) -> dict[str, list[Symbol]]:
        """By name, with those of an installed debug file."""
        found = read_symbols(self.path) or read_symbols(self.path, "--dynamic")
        if build_id := re.search(r"Build ID: (\w\w)(\w+)", readelf("-n", self.path)):
            debug = f"/usr/lib/debug/.build-id/{build_id[1]}/{build_id[2]}.debug"
            if os.path.exists(debug):
                found += read_symbols(debug)
        with open(self.path, "rb") as file:
            is_arm = file.read(20)[18:] == b"\x28\0"
        by_name: dict[str, list[Symbol]] = {}
        for symbol in found:
            if is_arm:  # the lowest bit marks Thumb code
                symbol = symbol._replace(start=symbol.start & ~1)
            by_name.setdefault(symbol.name, []).append(symbol)
        return by_name

    @functools.cached_property
    def exports(self) -> dict[str, list[Symbol]]:
        by_name: dict[str, list[Symbol]] = {}
        for symbol in read_symbols(self.path, "--dynamic"):
            by_name.setdefault(symbol.name, []).append(symbol)
        return by_name

    @functools.cached_property
    def imports(self) -> dict[int, str]:
        """The name that the loader puts in each slot of the global offset table."""
        rows = re.findall(r"^(\w+) +\w+ R_X86_64_(?:JUMP_SLOT|GLOB_DAT) +\w+ ([^@\s]+)",
                          readelf("-r", self.path), re.M)
        return {int(slot, 16): name for slot, name in rows}

    @functools.cached_property
    def frame_entries(self) -> list[tuple[int, int]]:
        """The sorted table of .eh_frame_hdr: each function's start, and where its entry is."""
        header = next((s for s in self.sections if s.name == ".eh_frame_hdr"), None)
        if not header:
            return []
        data = self.read(header.start, header.size)
        assert data[:4] == b"\x01\x1b\x03\x3b", f"{self.path}: unusual encodings in .eh_frame_hdr"
        (count,) = struct.unpack_from("<I", data, 8)
        return [(header.start + start, header.start + entry)
                for start, entry in struct.iter_unpack("<ii", data[12:12 + 8 * count])]

    @functools.cache
    def function_at(self, address: int) -> range | None:
        """The bounds come from .eh_frame, which a stripped binary still has."""
        index = bisect.bisect_right(self.frame_entries, address, key=lambda entry: entry[0])
        if not index:
            return None
        start, entry = self.frame_entries[index - 1]
        (size,) = struct.unpack("<I", self.read(entry + 12, 4))
        return range(start, start + size) if address < start + size else None


@functools.cache
def open_elf(path: str) -> Elf | None:
    """None for the kernel, the vDSO and generated code."""
    is_file = path.startswith("/") and not path.startswith("/proc/") and os.path.isfile(path)
    if not is_file:
        return None
    with open(path, "rb") as file:
        return Elf(path) if file.read(4) == b"\x7fELF" else None
