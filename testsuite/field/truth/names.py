"""names.py REPORT HOME [ROOT]: each sampled address has the name that nm gives it, or none.

REPORT is from `opreport --details`. ROOT is where the recording machine's files are.
"""

import bisect
import sys
from collections import Counter

import golang
from elf import Elf, open_elf
from recording import finish, part_of, read_report


def covers(elf: Elf, name: str, address: int) -> bool:
    """A symbol with no size reaches the next one, but never into another function of .eh_frame."""
    if name.endswith("@plt") or name.startswith((".plt", ".iplt")):
        return elf.in_plt(address)
    for symbol in elf.symbols.get(name.split("@")[0], []):
        if 0 <= address - symbol.start < symbol.size:
            return True
        if not symbol.size and symbol.start <= address:
            function = elf.function_at(address)
            passed = any(symbol.start < other.start <= address and other.name[0] != "$"
                         for others in elf.symbols.values() for other in others)
            if not passed and elf.section_at(address) == elf.section_at(symbol.start) and (
                    not function or function.start <= symbol.start):
                return True
    return False


def function_names(elf: Elf, addresses: list[int]) -> dict[int, str]:
    """For those of the addresses that are in a function with a size."""
    addresses = sorted(addresses)
    names = {}
    for symbols in elf.symbols.values():
        for symbol in symbols:
            first = bisect.bisect_left(addresses, symbol.start)
            end = bisect.bisect_left(addresses, symbol.start + symbol.size)
            if symbol.kind == "FUNC":
                names.update(dict.fromkeys(addresses[first:end], symbol.name))
    return names


def main(report_path: str, home: str, root: str = "") -> None:
    faults: Counter[str] = Counter()
    named = unnamed = 0
    rows = [(row, elf) for row in read_report(report_path)["symbols"]
            if part_of(row["application"], home) and (elf := open_elf(root + row["image"]))]
    go_names = {elf.path: golang.function_names(elf, [int(detail["vma"], 16) for row, its in rows if its is elf
                                                      for detail in row["details"]])
                for elf in {elf for _, elf in rows} if golang.is_stripped_go(elf)}
    for row, elf in rows:
        counts = {int(detail["vma"], 16): detail["samples"][0] for detail in row["details"]}
        in_go = go_names.get(elf.path)
        if name := row["mangled"]:
            named += row["samples"][0]
            for address, count in counts.items():
                if not (in_go.get(address) == name if in_go else covers(elf, name, address)):
                    faults[f"{row['image']}: {address:#x} is not in {name}"] += count
        else:
            unnamed += row["samples"][0]
            known = {at: in_go[at] for at in counts if at in in_go} if in_go else function_names(elf, list(counts))
            for address, name in known.items():
                faults[f"{row['image']}: {address:#x} has no name, but is in {name}"] += counts[address]
    if named + unnamed < 100:
        sys.exit(f"only {named + unnamed} samples are in files")
    finish(f"{named} samples with a name, and {unnamed} in code that has none", faults)


if __name__ == "__main__":
    main(*sys.argv[1:])
