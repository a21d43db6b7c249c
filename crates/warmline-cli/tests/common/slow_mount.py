"""Runs a command while ./mount is a FUSE file system with one file, at 20 MB/s for each reader."""

import argparse
import ctypes
import os
import struct
import subprocess
import sys
import threading
import time

parser = argparse.ArgumentParser()
parser.add_argument("--mebibytes", type=int, required=True)
parser.add_argument("--readers", type=int, default=1, help="how many are served at once")
parser.add_argument("--async-read", action="store_true", help="FUSE_ASYNC_READ")
parser.add_argument("--keep-cache", action="store_true", help="FOPEN_KEEP_CACHE")
parser.add_argument("command", nargs=argparse.REMAINDER)
flags = parser.parse_args()

SIZE = flags.mebibytes << 20
ASYNC_READ = 1 if flags.async_read else 0
KEEP_CACHE = 2 if flags.keep_cache else 0
LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 36, 42
ENOSYS = 38


def attributes(node: int) -> bytes:
    mode, size = (0o40755, 0) if node == 1 else (0o100444, SIZE)
    return struct.pack("6Q10I", node, size, 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)


def answer(operation: int, node: int, body: bytes) -> bytes | None:
    if operation == INIT:
        return struct.pack("4I2H2I36x", 7, 31, 128 << 10, ASYNC_READ, 16, 12, 128 << 10, 1)
    if operation == LOOKUP:
        return struct.pack("4Q2I", 2, 0, 60, 60, 0, 0) + attributes(2)
    if operation == GETATTR:
        return struct.pack("Q2I", 60, 0, 0) + attributes(node)
    if operation == OPEN:
        return struct.pack("Q2I", 0, KEEP_CACHE, 0)
    if operation == READ:
        _, offset, size = struct.unpack_from("2QI", body)
        time.sleep(size / 20e6)
        return bytes(min(size, SIZE - offset))
    return None


def serve(device: int) -> None:
    while True:
        request = os.read(device, 1 << 20)
        _, operation, unique, node = struct.unpack_from("2I2Q", request)
        if operation not in (FORGET, INTERRUPT, BATCH_FORGET):
            body = answer(operation, node, request[40:])
            error, body = (-ENOSYS, b"") if body is None else (0, body)
            os.write(device, struct.pack("IiQ", 16 + len(body), error, unique) + body)


os.makedirs("mount", exist_ok=True)
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
libc = ctypes.CDLL(None, use_errno=True)
if libc.mount(b"slow", b"mount", b"fuse.slow", 0, options) != 0:
    sys.exit(f"cannot mount: {os.strerror(ctypes.get_errno())}")
for _ in range(flags.readers):
    threading.Thread(target=serve, args=[device], daemon=True).start()
sys.exit(subprocess.call(flags.command))
