"""Starts that never end: `hangs.py CASE [ARGUMENT]`."""

import asyncio
import contextlib
import ctypes
import fcntl
import multiprocessing
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request


def heartbeat():
    while True:
        time.sleep(0.3)


def fetch_weights(url):
    with urllib.request.urlopen(url, timeout=600) as response:
        while response.read(1000):
            pass


def fetch_each_shard(url, timeout):
    while True:
        with contextlib.suppress(OSError), tempfile.TemporaryFile() as shard:
            shard.write(urllib.request.urlopen(url, timeout=float(timeout)).read())


def check_each_shard(url):
    while True:
        with contextlib.suppress(OSError), urllib.request.urlopen(url) as shard:
            while shard.read(4096):
                pass


def run_curl_for_each_shard(url):
    while True:
        subprocess.run(["curl", "--silent", "--noproxy", "*", "--output", "/dev/null", url])


def fetch_in_a_loop_of_events(port):
    async def fetch():
        reader, _writer = await asyncio.open_connection("127.0.0.1", port)
        await reader.read()

    asyncio.run(fetch())


def stop_slowly():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(time.sleep(2)))
    time.sleep(3600)


def lock_the_cache(path):
    with open(path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


def read_the_helper():
    helper = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    helper.stdout.readline()


def join_the_ranks(address):
    import torch.distributed

    torch.distributed.init_process_group("gloo", f"tcp://{address}", rank=0, world_size=2)


def take_the_lock(lock):
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, 9, 0, 0, 0)
    lock.acquire()


def fork_a_worker():
    lock = threading.Lock()
    holder = threading.Thread(target=lock.acquire)
    holder.start()
    holder.join()
    worker = multiprocessing.get_context("fork").Process(target=take_the_lock, args=(lock,))
    worker.start()
    worker.join()


def is_done(count):
    return count < 0


def spin_for_ever():
    count = 0
    while not is_done(count):
        count = (count + 1) % 1000


def sleep_in_c():
    # PyDLL keeps the GIL, so that no thread of the server's could tell of this.
    ctypes.PyDLL(None).sleep(3600)


def load_shards():
    for shard in range(10_000):
        time.sleep(0.3)
        print("shard", shard, flush=True)


def refuse_to_be_read():
    set_dumpable = 4
    ctypes.CDLL(None).prctl(set_dumpable, 0, 0, 0, 0)
    for _ in range(3600):
        time.sleep(1)


threading.Thread(target=heartbeat, daemon=True).start()
globals()[sys.argv[1]](*sys.argv[2:])
