"""What Go's own tools say about a stripped Go program, in which nm finds nothing."""

import subprocess

from elf import Elf


def is_stripped_go(elf: Elf) -> bool:
    return not elf.symbols and any(section.name == ".gopclntab" for section in elf.sections)


def function_names(elf: Elf, addresses: list[int]) -> dict[int, str]:
    """For those of the addresses that are in a function."""
    lines = subprocess.run(["go", "tool", "addr2line", elf.path], check=True, capture_output=True,
                           text=True, input="".join(f"{address:#x}\n" for address in addresses)).stdout
    return {address: name for address, name in zip(addresses, lines.splitlines()[::2]) if name != "?"}


def explains_caller(elf: Elf, caller: int, callee: int) -> bool:
    """Whether the runtime can put `callee` above a `caller` that follows no call."""
    names = function_names(elf, [caller - 1, caller, callee])
    # Every goroutine is given goexit to return to, and a signal can preempt one anywhere.
    if names.get(caller) == "runtime.goexit" or names.get(callee) == "runtime.asyncPreempt":
        return True
    # A switch of stacks hides the return address, so a function with several is given by its start.
    if names.get(callee) != "runtime.systemstack" or names.get(caller - 1) == names.get(caller):
        return False
    code = elf.read(caller, 1 << 14)
    calls = {caller + at: caller + at + 5 + int.from_bytes(code[at + 1:at + 5], "little", signed=True)
             for at in range(len(code) - 4) if code[at] == 0xe8}
    calls = {at: target for at, target in calls.items() if elf.section_at(target)}
    found = function_names(elf, [*calls, *calls.values()])
    return sum(found.get(at) == names.get(caller) and found.get(target) == names[callee]
               for at, target in calls.items()) > 1
