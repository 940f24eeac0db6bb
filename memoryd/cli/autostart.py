"""Starting the user's daemon for a command that needs one, when none is set up."""

import fcntl
import os
import stat
import sys
import time
from contextlib import suppress

from memoryd.cli import output
from memoryd.client import locations
from memoryd.client.connection import Connection
from memoryd.model.errors import CannotStart, InvalidArgument, NoDaemon
from memoryd.model.units import printable

_PASSED_ON = "PATH", "HOME", "LANG", "LC_", "TZ", "XDG_", "MEMORYD_", "PYTHON", "PG", "HF_", "SSL_"
"""The daemon outlives this shell, and has no use for its agents' keys."""
_ON = "1", "true", "t", "yes", "y", "on"
_OFF = "0", "false", "f", "no", "n", "off"


def ensure_daemon() -> None:
    # A task that can't reach its daemon, as in a sandbox, would get an empty one.
    if "MEMORYD_LEASE" in os.environ or os.environ.get("MEMORYD_SOCKET") or _answers():
        return
    path = locations.settings_file()
    settings = locations.read_settings(path) if path else {}
    if "socket" in settings or not _is_on(settings.get("autostart", True)):
        return
    log_path = f"{locations.default_state_dir()}.log"
    try:
        os.makedirs(os.path.dirname(log_path), mode=0o700, exist_ok=True)
        log = os.open(log_path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
    except OSError as error:
        raise CannotStart(f"cannot start a daemon: {error.filename}: {error.strerror}.") from None
    try:
        fcntl.flock(log, fcntl.LOCK_EX)  # Of racing commands, the others then find it running.
        if not _answers() and (how := _through_systemd() or _detached(log, log_path)):
            output.warn([f"started your daemon{how} To stop that, set autostart = false."])
    finally:
        fcntl.flock(log, fcntl.LOCK_UN)
        os.close(log)


def _is_on(in_file: object) -> bool:
    value = str(os.environ.get("MEMORYD_AUTOSTART") or in_file).lower()
    if value not in _ON + _OFF:
        raise InvalidArgument(f"the setting autostart is true or false, and not {value!r}.")
    return value in _ON


def _answers() -> bool:
    with suppress(OSError):
        Connection(None, 0).take().close()
        return True
    return False


def _through_systemd() -> str | None:
    """Start an installed unit. Returns how, as the end of a sentence, or None if it didn't."""
    import subprocess

    def start(*words: str) -> bool:
        with suppress(OSError):
            command = ["systemctl", "--no-ask-password", *words]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
            return done.returncode == 0 and _answers()
        return False

    user = locations.user_name()
    folders = (
        f"{locations.config_home()}/systemd/user",
        "/etc/systemd/user",
        "/usr/lib/systemd/user",
    )
    if any(os.path.exists(f"{folder}/memoryd.socket") for folder in folders):
        if start("--user", "start", "memoryd.socket"):
            return ", with `systemctl --user start memoryd.socket`."
        return None  # That unit has the same state folder as a daemon of our own.
    # The system's unit has another, so the one that is in use decides.
    unit, has_state = f"memoryd@{user}.socket", os.path.exists(f"/var/lib/memoryd/{user}")
    folders = "/etc/systemd/system", "/usr/lib/systemd/system", "/run/systemd/system"
    is_installed = any(os.path.exists(f"{folder}/memoryd@.socket") for folder in folders)
    if not is_installed or (os.path.exists(locations.default_state_dir()) and not has_state):
        return None
    if start("start", unit):
        return f", with `systemctl start {unit}`."
    if has_state:
        raise NoDaemon(f"your daemon is stopped. Start it with `sudo systemctl start {unit}`.")
    return None


def _detached(log: int, log_path: str) -> str | None:
    """Start one ourselves. Returns how, or None if another daemon has come first."""
    import subprocess

    env = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
    for name in "MEMORYD_CONFIG", "MEMORYD_STATE_DIR":
        if env.get(name):
            env[name] = os.path.abspath(os.path.expanduser(env[name]))
    # The runtime folder goes at logout, and another shell may have another.
    env["MEMORYD_SOCKET"] = socket = f"{locations.default_state_dir()}.sock"
    start = os.fstat(log).st_size
    # Through a descriptor of its own, so that it doesn't hold the lock if we are killed.
    with open(log_path, "ab") as file:
        daemon = subprocess.Popen(
            [sys.executable, "-P", "-m", "memoryd", "serve"],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            env=env,
            cwd="/",
            start_new_session=True,
        )
    while daemon.poll() is None:
        if _answers():
            _link(locations.default_socket(), socket)
            return f" (pid {daemon.pid}), which logs to {log_path}."
        time.sleep(0.02)
    with suppress(NoDaemon):  # One that was started by hand may still be on its way.
        Connection(None, None).call("org.varlink.service.GetInfo", {})
        return None
    said = os.pread(log, 1 << 16, start).decode(errors="replace").strip().splitlines() or [""]
    cause = printable(said[-1].removeprefix("memoryd: ").removeprefix("cannot start: "))
    raise NoDaemon(f"no daemon answers, and ours didn't start: {cause} Its log is {log_path}.")


def _link(usual: str, socket: str) -> None:
    """Link the usual place to our socket, in place of any dead one, for simple clients."""
    with suppress(OSError):
        if usual != socket:
            if os.path.islink(usual) or (
                os.path.exists(usual) and stat.S_ISSOCK(os.stat(usual).st_mode)
            ):
                os.unlink(usual)
            os.symlink(socket, usual)
