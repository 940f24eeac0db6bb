import os
import tomllib

import pytest

from memoryd.daemon import settings
from memoryd.model.errors import CannotStart
from memoryd.model.settings import Settings
from tests.support.needs import PROJECT

SAMPLE = PROJECT / "config/memoryd.toml"


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MEMORYD_")]:
        monkeypatch.delenv(name)

    def load(content, **flags):
        path = tmp_path / "memoryd.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return settings.load(settings.Flags(config=str(path), **flags))

    return load


def test_the_sample_file_holds_every_default(load):
    assert load(SAMPLE.read_text()).model_dump() == Settings().model_dump()
    written = tomllib.loads(SAMPLE.read_text())
    for key in settings.setting_names():
        section, _, name = key.rpartition(".")
        assert name in written.get(section, {}) or f"# {name} = " in SAMPLE.read_text()


def test_flags_beat_variables_which_beat_the_file(load, monkeypatch, tmp_path):
    monkeypatch.setenv("MEMORYD_SOCKET", "/variable")
    monkeypatch.setenv("MEMORYD_PRUNE__RETENTION", "2w")
    file = 'socket = "/file"\nstate_dir = "here"\n[prune]\nretention = "1d"\ninterval = "1h30m"'
    chosen = load(file)
    assert (chosen.socket, chosen.state_dir) == ("/variable", f"{tmp_path}/here")
    assert (chosen.prune.retention, chosen.prune.interval) == (14 * 86400, 5400)
    assert load(file, socket="/flag").socket == "/flag"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_crlf_are_fine(load, encoding):
    assert load('[prune]\r\nretention = "1d"\r\n'.encode(encoding)).prune.retention == 86400


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("prune.retention = 90", r"prune\.retention in .*with a unit"),
        ("prune.retention = true", r"prune\.retention"),
        ("prune.retention = false", r"prune\.retention"),
        ('prune.retention = "-5d"', r"prune\.retention"),
        ('prune.retension = "5d"', r"prune\.retension .* Did you mean prune\.retention"),
        ('retention = "5d"', r"Did you mean prune\.retention"),
        ("[prunes]", "prunes in .* isn't a setting"),
        ("prune = 1", "prune in"),
        ("limits.connections = true", r"limits\.connections"),
        ("limits.request_size = true", r"limits\.request_size"),
        ("socket = 1", "socket in"),
        ("[prune", "isn't valid TOML"),
        (b"\n# caf\xe9", "line 2 of .* isn't UTF-8"),
    ],
)
def test_a_bad_file_names_its_fault(load, content, message):
    with pytest.raises(CannotStart, match=message):
        load(content)


@pytest.mark.parametrize(
    ("variable", "value", "named"),
    [
        ("MEMORYD_PRUNE__RETENTION", "90", "prune.retention (from MEMORYD_PRUNE__RETENTION"),
        ("MEMORYD_CONFIG", "absent.toml", "absent.toml: No such file"),
    ],
)
def test_a_bad_setting_stops_the_start(stopped, variable, value, named):
    assert named in stopped.command("serve", env={variable: value}, status=1).stderr
    assert not stopped.state.exists()


def test_a_mistyped_variable_gets_a_warning_and_a_tasks_variables_do_not(stopped):
    daemon = stopped.start(prune__retension="1d", prune="x", home="/h", store="a", lease="1")
    warned = {e["variable"]: e.get("did_you_mean") for e in daemon.log("settings.unknown")}
    assert warned.keys() == {"MEMORYD_PRUNE", "MEMORYD_PRUNE__RETENSION"}
    assert warned["MEMORYD_PRUNE__RETENSION"] == "MEMORYD_PRUNE__RETENTION"
