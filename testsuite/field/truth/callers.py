"""callers.py STACKS [IMAGES]: each caller is at a call that can lead to its callee.

A return address must follow a call instruction. If that names its target, directly or through the
PLT, then the callee must be that function, or one that it reaches by jumps alone, as tail calls
and cold parts are reached. So a missing frame, a stale one and a made-up one are all found, unless
the call goes through a pointer.

stacks.py writes STACKS. IMAGES is a pattern for binaries whose code without unwind tables is a
runtime's own, and may return to addresses that no call pushed. V8's does after deoptimising.
"""

import enum
import os
import re
import sys
from collections import Counter
from typing import NamedTuple

import golang
import x86
from elf import Elf, open_elf
from recording import finish


class Frame(NamedTuple):
    image: str
    address: int

    def __str__(self) -> str:
        return f"{self.image}@{self.address:x}"


class Verdict(enum.Enum):
    PROVEN = "proven"
    POSSIBLE = "through pointers"
    UNCHECKED = "in the kernel, generated code or a signal's delivery"
    NO_CALL = "follows no call"
    ELSEWHERE = "follows a call that cannot lead to"


def is_kernel(frame: Frame) -> bool:
    return frame.image.startswith(("/proc/kallsyms", "/sys/module/")) or frame.image.endswith(".ko")


def follow(elf: Elf, call: x86.Target, callee: Frame, binaries: list[Elf]) -> Verdict:
    """Searches all that the call can reach without another call."""
    callee_elf = open_elf(callee.image)
    callee_bounds = callee_elf.function_at(callee.address) if callee_elf else None
    verdict = Verdict.ELSEWHERE
    queue = [(elf, call)]
    entered = set()
    for elf, target in queue:
        if target.address is not None and elf.in_plt(target.address):
            if elf is callee_elf and elf.in_plt(callee.address):
                return Verdict.PROVEN
            target = x86.Target(slot=x86.plt_slot(elf, target.address))
            if os.path.basename(callee.image).startswith("ld-"):  # binding on the first call
                verdict = Verdict.POSSIBLE

        if target.address is None:
            name = elf.imports.get(target.slot or 0, "")
            found = [(other, symbol) for other in binaries for symbol in other.exports.get(name, [])]
            # longjmp's table makes the caller of setjmp its own.
            if not found or "setjmp" in name:
                verdict = Verdict.POSSIBLE
            for other, symbol in found:
                if symbol.kind != "IFUNC":
                    queue.append((other, x86.Target(address=symbol.start)))
                elif other is callee_elf or not callee_elf:  # chosen at run time, also from the vDSO
                    verdict = Verdict.POSSIBLE
        elif not (bounds := elf.function_at(target.address)):
            verdict = Verdict.POSSIBLE
        elif elf is callee_elf and bounds == callee_bounds:
            return Verdict.PROVEN
        elif (elf, bounds) not in entered:
            entered.add((elf, bounds))
            queue += [(elf, jump) for jump in x86.function_in(elf, bounds).exits]

    # A cold part that only a switch or an exception enters is known by its jump back.
    if verdict is Verdict.ELSEWHERE and callee_elf and callee_bounds:
        for jump in x86.function_in(callee_elf, callee_bounds).exits:
            back = callee_elf.function_at(jump.address or 0)
            if back and (callee_elf, back) in entered and jump.address != back.start:
                return Verdict.POSSIBLE
    return verdict


def judge(caller: Frame, callee: Frame, binaries: list[Elf], runtimes: str) -> Verdict:
    elf, callee_elf = open_elf(caller.image), open_elf(callee.image)
    if is_kernel(caller) and not is_kernel(callee):
        return Verdict.NO_CALL
    # An interrupt or a signal can come at any instruction.
    if not elf or is_kernel(callee) or x86.in_signal_return(elf, caller.address) or (
            callee_elf and x86.in_signal_return(callee_elf, callee.address)):
        return Verdict.UNCHECKED
    bounds = elf.function_at(caller.address)
    if not bounds and runtimes and re.search(runtimes, caller.image):
        return Verdict.UNCHECKED
    if not bounds and x86.may_follow_a_call(elf, caller.address + 1):
        return Verdict.POSSIBLE
    if not bounds:
        is_go = elf is callee_elf and golang.is_stripped_go(elf)
        explained = is_go and golang.explains_caller(elf, caller.address, callee.address)
        return Verdict.UNCHECKED if explained else Verdict.NO_CALL
    call = x86.function_in(elf, bounds).calls.get(caller.address + 1)
    return Verdict.NO_CALL if call is None else follow(elf, call, callee, binaries)


def read_edges(path: str) -> Counter[tuple[Frame, Frame]]:
    edges: Counter[tuple[Frame, Frame]] = Counter()
    with open(path, encoding="utf-8") as file:
        for line in file:
            count, *words = line.rstrip("\n").split("\t")
            frames = [Frame(image, int(address, 16))
                      for image, address in (word.rsplit("@", 1) for word in words)]
            for callee, caller in zip(frames, frames[1:]):
                edges[caller, callee] += int(count)
    return edges


def read_ahead(elf: Elf, edges: list[tuple[Frame, Frame]]) -> None:
    """Disassembles in three batches most of what `judge` would ask for one function at a time."""
    callers = {caller: bounds for caller, _ in edges if (bounds := elf.function_at(caller.address))}
    x86.disassemble(elf, callers.values())
    called = set()
    for caller, callee in edges:
        call = caller in callers and x86.function_in(elf, callers[caller]).calls.get(caller.address + 1)
        bounds = elf.function_at(call.address or 0) if call else None
        if bounds and callee.address not in bounds:
            called.add(bounds)
    x86.disassemble(elf, called)
    jumps = (jump for bounds in called for jump in x86.function_in(elf, bounds).exits)
    x86.disassemble(elf, filter(None, (elf.function_at(jump.address or 0) for jump in jumps)))


def main(path: str, runtimes: str = "") -> None:
    edges = read_edges(path)
    binaries = [elf for image in {frame.image for edge in edges for frame in edge}
                if (elf := open_elf(image))]
    for elf in binaries:
        read_ahead(elf, [edge for edge in edges if edge[0].image == elf.path])

    verdicts: Counter[Verdict] = Counter()
    faults: Counter[str] = Counter()
    for (caller, callee), count in edges.items():
        verdict = judge(caller, callee, binaries, runtimes)
        verdicts[verdict] += 1
        if verdict in (Verdict.NO_CALL, Verdict.ELSEWHERE):
            faults[f"{caller} {verdict.value} {callee} ({count} samples)"] = count
    if verdicts[Verdict.PROVEN] < 10:
        faults["fewer than 10 calls could be proven"] = 1
    wrong = verdicts.pop(Verdict.NO_CALL, 0) + verdicts.pop(Verdict.ELSEWHERE, 0)
    kinds = ", ".join(f"{verdicts[verdict]} {verdict.value}" for verdict in Verdict if verdict in verdicts)
    finish(f"{len(edges)} distinct calls: {wrong} wrong, {kinds}", faults)


if __name__ == "__main__":
    main(*sys.argv[1:])
