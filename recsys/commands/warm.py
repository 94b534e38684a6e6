"""Running the stages of one `dvc repro` as forks of a process that has imported their libraries.

DVC starts each stage afresh, and on a small log importing torch and Lightning again and again
takes longer than the work. The warm process runs no stage itself, and ends with DVC at the latest.
"""

import atexit
import gc
import os
import signal
import socket
import struct
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module

import psutil

from recsys.common.digests import json_digest
from recsys.common.paths import CHECKED

SWITCH = "RECSYS_COLD_STAGES"
"""If this is set, each stage stays in the process that DVC started, as a profiler needs."""
STREAMS = (0, 1, 2)
PATIENCE = 120
"""Seconds without a new stage after which it ends. Beside such work, imports hardly count."""


def start(run: Callable[[str], int], preload: Sequence[str]) -> None:
    """Leave a warm process behind. Torch must not have computed yet, or a fork of it would hang."""
    if not (dvc := _dvc()):
        return
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(_address(dvc))
        except OSError:
            return
        listener.listen()
        sys.stdout.flush()
        if os.fork() == 0:
            try:
                _serve(listener, dvc, run, preload)
            finally:
                os._exit(0)


def hand_over(stage: str) -> int | None:
    """Have the warm process, if there is one, run a stage. Returns its exit code."""
    if not (dvc := _dvc()):
        return None
    with socket.socket(socket.AF_UNIX) as link:
        try:
            link.connect(_address(dvc))
            if not _is_own(link):
                return None
            socket.send_fds(link, [stage.encode()], STREAMS)
            if not link.recv(1):
                return None
        except OSError:
            return None
        # An interrupt reaches the fork too, and its exit code then tells of it.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if not (code := link.recv(1)):
            print(f"error: the stage {stage} was killed, perhaps for its memory.", file=sys.stderr)
        return code[0] if code else 128 + signal.SIGKILL


def _serve(
    listener: socket.socket, dvc: psutil.Process, run: Callable[[str], int], preload: Sequence[str]
) -> None:
    # Whoever reads DVC's output must not have to wait for this process.
    for stream in STREAMS:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    for module in preload:
        import_module(module)
    listener.settimeout(0.2)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    end = time.monotonic() + PATIENCE
    while time.monotonic() < end and dvc.is_running() and dvc.status() != psutil.STATUS_ZOMBIE:
        with suppress(TimeoutError), listener.accept()[0] as link:
            if _is_own(link):
                name, streams, *_ = socket.recv_fds(link, 100, len(STREAMS))
                stage, end = name.decode(), time.monotonic() + PATIENCE
                import_module(f"recsys.stages.{stage}")
                # The fork's collector would otherwise walk through, and so copy, all of this.
                gc.freeze()
                if os.fork() == 0:
                    listener.close()
                    _work(link, streams, partial(run, stage))
                for stream in streams:
                    os.close(stream)


def _work(link: socket.socket, streams: list[int], run: Callable[[], int]) -> None:
    def end_with_the_caller() -> None:
        link.recv(1)
        os.kill(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for stream, given in zip(STREAMS, streams, strict=True):
        os.dup2(given, stream)
        os.close(given)
    link.sendall(b".")
    threading.Thread(target=end_with_the_caller, daemon=True).start()
    code = 1
    try:
        code = run()
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        # W&B finishes its files in such a handler.
        atexit._run_exitfuncs()
        sys.stdout.flush()
        link.sendall(bytes([code % 256]))
        os._exit(0)


def _dvc() -> psutil.Process | None:
    """The DVC process whose stage this is. Only Linux forks such libraries safely."""
    if sys.platform != "linux" or "DVC_STAGE" not in os.environ or os.environ.get(SWITCH):
        return None
    with suppress(psutil.Error):
        for parent in psutil.Process().parents()[:2]:
            if "DVC_STAGE" not in parent.environ():
                return parent
    return None


def _address(dvc: psutil.Process) -> str:
    """An abstract socket, which leaves no file behind.

    A stage finds it only if a fork would be like itself: with the same environment, share of the
    CPUs, params and code.
    """
    own = psutil.Process()
    environment = own.environ() | {"DVC_STAGE": ""}
    checked = CHECKED.read_bytes() if CHECKED.exists() else b""
    traits = [dvc.pid, os.getcwd(), sys.executable, environment, own.nice(), own.cpu_affinity()]
    return f"\0recsys-{json_digest([*traits, checked])}"


def _is_own(link: socket.socket) -> bool:
    """Whether the other end runs as this user, since anyone could use the address."""
    _, user, _ = struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())
