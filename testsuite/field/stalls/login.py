"""A thread that wants a lock while another hashes a password under it. Prints how long it waited,
in ms."""
import hashlib
import sys
import threading
import time

lock = threading.Lock()
held = threading.Event()


def name_thread(name: str) -> None:
    with open("/proc/thread-self/comm", "w", encoding="ascii") as comm:
        comm.write(name)


def hash_password() -> None:
    name_thread(sys.argv[2])
    with lock:
        held.set()
        while time.thread_time() < 0.5:
            hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 100000)


name_thread(sys.argv[1])
threading.Thread(target=hash_password).start()
held.wait()
start = time.monotonic()
with lock:
    print(round(1000 * (time.monotonic() - start)))
