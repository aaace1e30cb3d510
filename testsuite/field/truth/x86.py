"""The calls and jumps of x86-64 functions, from objdump."""

import bisect
import re
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from elf import Elf


class Target(NamedTuple):
    """Where a call or jump goes: to an address, through a pointer at a fixed slot, or neither."""

    address: int | None = None
    slot: int | None = None


@dataclass
class Function:
    calls: dict[int, Target] = field(default_factory=dict)  # by return address
    exits: list[Target] = field(default_factory=list)  # jumps that may leave it


PADDING = b"\x90" * 16  # brings the decoder back in step after a function that ends in data
INSTRUCTION = re.compile(r"^ *(\w+):\t(?:(?:bnd|addr32|data16|rex\.W|repz|cs) )*(\S+) *(.*)$", re.M)
SIGNAL_RETURN = bytes.fromhex("48c7c00f0000000f05")  # mov $__NR_rt_sigreturn, %rax; syscall

functions: dict[tuple[str, range], Function] = {}


def parse_target(operand: str, shift: int) -> Target:
    if not operand.startswith("*"):
        return Target(address=int(operand, 16) + shift)
    slot = re.search(r"\(%rip\) +# (\w+)", operand)
    return Target(slot=int(slot[1], 16) + shift if slot else None)


def parse_function(bounds: range, shift: int, code: list[tuple[int, str, str]]) -> Function:
    """`code` includes the padding. `shift` turns its offsets into addresses."""
    function = Function()
    last = ""
    for index, (offset, name, operand) in enumerate(code):
        if offset + shift >= bounds.stop:
            break
        if name == "call":
            function.calls[code[index + 1][0] + shift] = parse_target(operand, shift)
        elif name.startswith("j"):
            before = [earlier[1] for earlier in code[max(index - 3, 0):index]]
            is_switch = operand.startswith("*%") and "movslq" in before and "add" in before
            target = parse_target(operand, shift)
            if not is_switch and (target.address is None or target.address not in bounds):
                function.exits.append(target)
        if not name.startswith(("nop", "xchg", "int3")):
            last = name
    # Hand-written code may run on into the next function. "notrack" begins the jump of a switch.
    if last not in ("ret", "jmp", "notrack", "call", "ud2", "hlt"):
        function.exits += [Target(address=bounds.stop), Target(address=-(-bounds.stop // 16) * 16)]
    return function


def disassemble(elf: Elf, wanted: Iterable[range]) -> None:
    """One objdump reads just these functions, since all of a large program would take minutes."""
    offsets = {}
    with tempfile.NamedTemporaryFile() as file:
        for bounds in {bounds for bounds in wanted if (elf.path, bounds) not in functions}:
            offsets[bounds] = file.tell()
            file.write(elf.read(bounds.start, len(bounds)) + PADDING)
        file.flush()
        if not offsets:
            return
        listing = subprocess.run(
            ["objdump", "-Dz", "-b", "binary", "-m", "i386:x86-64", "--no-show-raw-insn", file.name],
            check=True, capture_output=True, text=True).stdout
    code = [(int(offset, 16), name, operand) for offset, name, operand in INSTRUCTION.findall(listing)]
    for bounds, offset in offsets.items():
        first, end = (bisect.bisect_left(code, (at,)) for at in (offset, offset + len(bounds) + 16))
        function = parse_function(bounds, bounds.start - offset, code[first:end])
        # objdump prints a target before the start of its input as a number near 2^64.
        function.calls = {after: wrapped(target) for after, target in function.calls.items()}
        function.exits = [wrapped(target) for target in function.exits]
        functions[elf.path, bounds] = function


def wrapped(target: Target) -> Target:
    return Target(*(None if value is None else value % 2**64 for value in target))


def function_in(elf: Elf, bounds: range) -> Function:
    if (elf.path, bounds) not in functions:
        disassemble(elf, [bounds])
    return functions[elf.path, bounds]


def plt_slot(elf: Elf, stub: int) -> int | None:
    """The slot that a stub jumps through."""
    jump = re.match(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)", elf.read(stub, 16), re.S)
    return stub + jump.end() + int.from_bytes(jump[1], "little", signed=True) if jump else None


def may_follow_a_call(elf: Elf, address: int) -> bool:
    """For code whose instructions cannot be told apart, since no table gives a function's start."""
    call = rb"(\xe8.{4}|\xff[\x10-\x17\x50-\x57\x90-\x97\xd0-\xd7].{0,5})\Z"
    return bool(re.search(call, elf.read(address - 7, 7), re.S))


def in_signal_return(elf: Elf, address: int) -> bool:
    """The address may be the one before the trampoline, as a caller's is."""
    return SIGNAL_RETURN in elf.read(address - 8, 18)
