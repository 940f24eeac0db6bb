"""A network with only loopback, for real agent programs."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from contextlib import contextmanager

import pytest

_NEW_NETWORK, _SET_FLAGS, _UP = 0x40000000, 0x8914, 1
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def offline():
    """For this thread, and the threads and processes that it starts. Unix sockets still work."""
    if subprocess.run(["sh", "-c", "unshare --net true"], capture_output=True).returncode:
        pytest.skip("needs root, for a network namespace")
    with open("/proc/thread-self/ns/net") as before:
        _check(_libc.unshare(_NEW_NETWORK))
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            yield
        finally:
            _check(_libc.setns(before.fileno(), _NEW_NETWORK))
