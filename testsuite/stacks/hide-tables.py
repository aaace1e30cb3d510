"""hide-tables.py FILE COPY: copies a little-endian ELF file, with its unwind tables made unfindable.

Nothing moves, so the copy has the same code at the same addresses, and runs if it throws nothing."""
import os
import struct
import sys

PT_GNU_EH_FRAME, PT_ARM_EXIDX = 0x6474E550, 0x70000001

with open(sys.argv[1], "rb") as original:
    data = bytearray(original.read())
wide = data[4] == 2
(headers_at,) = struct.unpack_from("<Q" if wide else "<I", data, 32 if wide else 28)
size, count = struct.unpack_from("<HH", data, 54 if wide else 42)
for at in range(headers_at, headers_at + size * count, size):
    if struct.unpack_from("<I", data, at)[0] in (PT_GNU_EH_FRAME, PT_ARM_EXIDX):
        struct.pack_into("<I", data, at, 0)
for name in b".eh_frame", b".eh_frame_hdr", b".debug_frame":
    data = data.replace(name + b"\0", name.upper() + b"\0")
with open(sys.argv[2], "wb") as copy:
    copy.write(data)
os.chmod(sys.argv[2], 0o755)
