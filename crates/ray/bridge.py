"""Runs programs on Ray for waveport. Its arguments are Ray's address, a socket to serve, and the packages that tasks need.

It prints one reply when it has connected, and ends with its standard input. Each connection carries one task: a line of
JSON, then a reply and the program's output. A reply is a line of JSON, `{"Ok": ...}` or `{"Err": message}`.
"""

import functools
import importlib.metadata
import json
import logging
import os
import pickle
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import uuid
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# A task is started again this often if its worker or its node dies.
RETRIES = 8
# Each stays in Ray's store for as long as a task needs it, and these many for longer.
REMEMBERED_FILES = 16
CONNECTION_SECONDS = 60

# On a worker: the last task's files, which the next one mostly needs too. In memory, so that a kill leaves none behind.
descriptors: dict[str, int] = {}


def versions(packages: list[str]) -> Json:
    return {"the platform": f"{sys.platform} {os.uname().machine}"} | {it: importlib.metadata.version(it) for it in packages}


def work(task: Json, packages: list[str], expected: Json, identities: list[str], *contents: Any) -> tuple[Json, bytes]:
    """Runs on a worker, in a new folder that holds the task's files."""
    for name, version in versions(packages).items():
        if version != expected[name]:
            raise RuntimeError(f"{name} is {version} on {socket.gethostname()}, but {expected[name]} here")
    for identity in set(descriptors) - set(identities):
        os.close(descriptors.pop(identity))
    with tempfile.TemporaryDirectory(prefix="waveport-") as folder:
        for name, identity, content in zip(task["files"], identities, contents, strict=True):
            if identity not in descriptors:
                with open(os.memfd_create(name), "wb") as file:
                    file.write(content)
                    descriptors[identity] = os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)
            os.symlink(f"/proc/{os.getpid()}/fd/{descriptors[identity]}", Path(folder, name))
        words = [sys.executable if word == "python3" else word for word in task["words"]]
        own = {name: value for name, value in os.environ.items() if not name.startswith(tuple(task["variables"]))}
        environment = own | task["environment"] | {"TMPDIR": folder}
        ran = subprocess.run(words, input=task["input"].encode(), capture_output=True, cwd=folder, env=environment)
    if -ran.returncode in (signal.SIGKILL, signal.SIGTERM):
        raise InterruptedError(f"the task was killed on {socket.gethostname()}")
    return {"status": ran.returncode, "printed": ran.stderr.decode(errors="replace")}, ran.stdout


def line(reply: Json) -> bytes:
    return json.dumps(reply).encode() + b"\n"


def explain(error: BaseException) -> Json:
    return {"Err": str(getattr(error, "cause", None) or error).strip() or type(error).__name__}


def start(address: str, path: str, packages: list[str]) -> int:
    """Returns the number of the cluster's cores."""
    import ray

    expected = versions(packages)
    # Given an address, Ray joins a cluster and starts none.
    ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    smallest_node = min(filter(None, cores), default=1)
    remote = ray.remote(max_retries=RETRIES, retry_exceptions=[InterruptedError])(work)
    storing = threading.Lock()

    @functools.lru_cache(REMEMBERED_FILES)
    def store(file: str) -> tuple[str, Any]:
        return uuid.uuid4().hex, ray.put(pickle.PickleBuffer(Path(file).read_bytes()))

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            task = json.loads(self.rfile.readline())
            try:
                with storing:
                    identities, contents = zip(*map(store, task["files"].values()), strict=True)
                count = min(task["cores"], smallest_node)
                sent = {name: value for name, value in os.environ.items() if name.startswith(tuple(task["variables"]))}
                task["environment"] = sent | {"RAYON_NUM_THREADS": str(count)}
                started = remote.options(num_cpus=count).remote(task, packages, expected, identities, *contents)
                result, output = ray.get(started)
                self.wfile.write(line({"Ok": [result, len(output)]}) + output)
            except Exception as error:
                self.wfile.write(line(explain(error)))

    class Server(socketserver.ThreadingUnixStreamServer):
        daemon_threads, request_queue_size = True, socket.SOMAXCONN

    threading.Thread(target=Server(path, Handler).serve_forever, daemon=True).start()
    return sum(cores)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    # Ray itself goes on trying for many minutes. The signal ends the process, even inside Ray's own code.
    signal.alarm(CONNECTION_SECONDS)
    try:
        reply = {"Ok": start(sys.argv[1], sys.argv[2], sys.argv[3:])}
    except Exception as error:
        reply = explain(error)
    signal.alarm(0)
    replies.write(line(reply))
    sys.stdin.read()


if __name__ == "__main__":
    main()
