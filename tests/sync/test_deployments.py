"""Large stores, a pooler in transaction mode, and TLS."""

import os
import random
import socket
import subprocess
from pathlib import Path

import psycopg
import pytest

from memoryd import HubUnavailable
from tests.support import needs
from tests.support.postgres import Postgres, needed
from tests.support.waiting import eventually

pytestmark = [needed, pytest.mark.slow]


@pytest.fixture
def postgres():
    """Its own, with the login that real ones have, and with settings that a test may change."""
    yield (server := Postgres("scram-sha-256"))
    server.destroy()


def peak(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return 1000 * int(status.partition("VmHWM:")[2].split()[0])


def exchange(fleet):
    """With a file that travels in parts, and an erasure."""
    a, b = fleet.host(), fleet.host()
    large = b"\0" + random.Random(1).randbytes(9_000_000)
    a.seed("coder", {"a.md": "Kim Gone\nStays\n", "large.bin": large, "empty": ""})
    a.client.store("coder").facts.add("Likes tea")
    a.client.sync()
    b.client.mount("coder", b.home()).release()
    a.client.erase("coder", text="Kim Gone")
    fleet.sync()
    assert b.files("coder") == a.files("coder") and b.files("coder")["a.md"] == "Stays\n"
    assert (b.folder("coder") / "files/large.bin").read_bytes() == large
    assert len(b.client.store("coder").facts.all()) == 1


def test_a_large_store_is_never_all_in_memory(fleet):
    a, b = (fleet.host(history__max_file_size="50MB") for _ in "ab")
    make = random.Random(1).randbytes
    files = {f"{n}.bin": make(1_000_000) for n in range(45)} | {"large.bin": make(45_000_000)}
    before = peak(a), peak(b)
    a.seed("coder", files)
    a.client.sync()
    b.client.mount("coder", b.home()).release()
    b.client.sync()
    assert all((b.folder("coder") / "files" / n).read_bytes() == files[n] for n in files)
    assert peak(a) - before[0] < 50_000_000 and peak(b) - before[1] < 50_000_000


@needs.program("pgbouncer")
def test_through_pgbouncer_in_transaction_mode(fleet, postgres):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (settings := postgres.folder / "pgbouncer.ini").write_text(
        f"""[databases]
        * = host=127.0.0.1 port={postgres.port}
        [pgbouncer]
        listen_addr = 127.0.0.1
        listen_port = {port}
        unix_socket_dir =
        pool_mode = transaction
        default_pool_size = 2
        auth_type = scram-sha-256
        auth_file = {postgres.folder}/users
        """.replace("\n        ", "\n")
    )
    password = psycopg.conninfo.conninfo_to_dict(fleet.url)["password"]
    (postgres.folder / "users").write_text(f'"hub" "{password}"')
    fleet.url = fleet.url.replace(f":{postgres.port}/", f":{port}/")

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["pgbouncer", "-q", settings], **postgres.owner) as pooler:
        try:
            eventually(answers)
            exchange(fleet)
        finally:
            pooler.kill()


@needs.program("openssl")
def test_over_tls_with_verify_full(fleet, postgres):
    def certificate(name):
        words = f"""openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}
            -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"""
        options = {"cwd": postgres.folder, "capture_output": True, **postgres.owner}
        subprocess.run(words.split(), check=True, **options)
        os.chmod(postgres.folder / f"{name}.key", 0o600)
        return postgres.folder / name

    ours, plain = certificate("hub"), fleet.url
    with psycopg.connect(plain, autocommit=True) as db:
        for key, value in (
            ("ssl", "on"),
            ("ssl_cert_file", f"{ours}.crt"),
            ("ssl_key_file", f"{ours}.key"),
        ):
            db.execute(f"ALTER SYSTEM SET {key} = '{value}'")
    postgres.stop()
    postgres.start()
    fleet.url = f"{plain}?sslmode=verify-full&sslrootcert={trusted(fleet, ours)}"
    exchange(fleet)
    fleet.url = f"{plain}?sslmode=verify-full&sslrootcert={trusted(fleet, certificate('other'))}"
    with pytest.raises(HubUnavailable, match="certificate verify failed"):
        fleet.host().client.sync("coder")


def trusted(fleet, certificate):
    """Where a daemon may read it."""
    (copy := fleet.root / f"{certificate.name}.crt").write_text(
        Path(f"{certificate}.crt").read_text()
    )
    return copy
