"""What the servers have in common: a folder, a free port, and a process that we started and stop."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

HOST = "127.0.0.1"
ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("KEYJOIN_BUILD", ROOT / "build"))
KEYJOIN = BUILD / "bin/keyjoin"


def server_program(name: str) -> Path:
    if "KEYJOIN_SERVERS" not in os.environ:
        raise RuntimeError("Run this through `make test` or `make bench`, which install the servers.")
    return Path(os.environ["KEYJOIN_SERVERS"]) / "bin" / name


def java_command(jars: Sequence[str | Path], starts_quickly: bool = True) -> list[str]:
    options = ["-Xmx768m", "-XX:+UseSerialGC", *(["-XX:TieredStopAtLevel=1"] if starts_quickly else [])]
    return [str(server_program("java")), *options, "-cp", os.pathsep.join(map(str, jars))]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def wait_until[T](condition: Callable[[], T], what: str, timeout_s: float = 60) -> T:
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


def make_certificate(folder: Path) -> tuple[Path, Path]:
    """A self-signed certificate for HOST, and its key."""
    certificate, key = folder / "server.crt", folder / "server.key"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", f"/CN={HOST}"]
    request += ["-addext", f"subjectAltName=IP:{HOST}", "-out", str(certificate), "-keyout", str(key)]
    subprocess.run([server_program("openssl"), *request], check=True, capture_output=True)
    return certificate, key


class Server(ABC):
    """Use it in a `with` block, which prepares and starts it, and in the end removes all of it."""

    stop_signal = signal.SIGTERM

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"keyjoin-{type(self).__name__.lower()}-"))
        self.port = free_port()
        self.process: subprocess.Popen[bytes] | None = None
        self.process_options: dict[str, Any] = {}

    @abstractmethod
    def prepare(self) -> None: ...

    @abstractmethod
    def command(self) -> Sequence[str | Path]: ...

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def start(self) -> None:
        log = self.folder / "log"
        with log.open("ab") as output:
            process = subprocess.Popen(
                self.command(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.folder,
                **self.process_options,
            )
        self.process = process
        wait_until(lambda: process.poll() is not None or self.is_ready(), f"{type(self).__name__} to start", 180)
        if process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()[-3000:]}")

    def stop(self, how: signal.Signals | None = None) -> None:
        if self.process:
            self.process.send_signal(how or self.stop_signal)
            self.process.wait()
            self.process = None

    def __enter__(self) -> Self:
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)
