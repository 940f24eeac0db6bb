"""What a lease leaves in a home that is away at its end is named by later erasures."""

import shutil

import pytest

from tests.support.daemon import DAY
from tests.support.files import holding

WHAT = [{"text": "zebra"}, {"path": "a.md"}, {}]


def named(daemon, **what):
    return " ".join(daemon.client.erase("coder", dry_run=True, **what).not_reached)


@pytest.fixture
def daemon(daemon):
    daemon.seed("coder", {"a.md": "zebra\n"})
    return daemon


@pytest.mark.parametrize("mode", ["copy", "review", "readonly"])
@pytest.mark.parametrize("how", ["release", "prune", "restart"])
def test_it_is_named_whether_or_not_its_home_comes_back(daemon, home, mode, how):
    lease = daemon.client.mount("coder", home, mode=mode, pid=None)
    away = home.rename(home.with_name("away"))
    for _ in range(2):  # The first start ends the lease, and the next gives up its copy.
        {"release": lease.release, "prune": daemon.client.prune, "restart": daemon.restart}[how]()
    assert all(f"only moved: {home}" in named(daemon, **what) for what in WHAT)
    away.rename(home)
    assert all(f"the copy in {home}" in named(daemon, **what) for what in WHAT)
    assert str(home) in str(daemon.client.erase("coder").not_reached)
    assert holding(home, "zebra")


@pytest.mark.parametrize("is_back", [False, True])
def test_after_a_week_it_is_named_only_if_it_has_come_back(daemon, home, is_back):
    with daemon.client.mount("coder", home, mode="copy"):
        away = home.rename(home.with_name("away"))
    if is_back:
        away.rename(home)
    daemon.let_pass(8 * DAY)
    daemon.client.prune()
    assert (str(home) in named(daemon, text="zebra")) == is_back


def test_so_is_the_prompt_of_a_link(daemon, home, holder):
    daemon.client.store("coder").facts.add("The okapi is mine")
    with daemon.client.mount("coder", home, mode="link", pid=holder.pid):
        away = home.rename(home.with_name("away"))
        assert str(home) in named(daemon, text="okapi")
    assert f"only moved: {home}" in named(daemon, text="okapi")
    (prompt,) = holding(away.rename(home), "okapi")
    assert str(prompt) in named(daemon, text="okapi")
    daemon.client.mount("other", home).release()
    assert (holding(home, "okapi"), str(home) in named(daemon, text="okapi")) == ([], False)


def test_it_is_named_after_its_store_is_renamed(daemon, home):
    with daemon.client.mount("coder", home, mode="copy"):
        home.rename(home.with_name("away"))
    daemon.client.rename("coder", "backend")
    assert str(home) in str(daemon.client.erase("backend", text="zebra").not_reached)


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize("name", ["coder", "backend"])
def test_it_is_named_after_the_catalog_is_lost(daemon, home, mode, name):
    with daemon.client.mount("coder", home, mode=mode):
        away = home.rename(home.with_name("away"))
    if name != "coder":
        daemon.client.rename("coder", name)
    daemon.kill()
    for file in daemon.state.glob("catalog.db*"):
        file.unlink()
    daemon.start()
    assert f"only moved: {home}" in str(daemon.client.erase(name, text="zebra").not_reached)
    shutil.rmtree(away)
    daemon.let_pass(8 * DAY)
    daemon.client.prune()
    assert list((daemon.state / "leases").iterdir()) == []


def test_a_home_that_was_cleared_is_not_named(daemon, home):
    with daemon.client.mount("coder", home, mode="copy"):
        away = home.rename(home.with_name("away"))
    shutil.rmtree(away.rename(home) / "memories")
    next(home.glob(".memoryd-copy-*")).unlink()
    assert "home-" not in named(daemon, text="zebra")


def test_many_removed_homes_take_one_line(daemon):
    for _ in range(7):
        with daemon.client.mount("coder", home := daemon.home(), mode="copy"):
            shutil.rmtree(home)
    assert (said := named(daemon, text="zebra")).count("home-") == 5
    assert str(home) in said and "and 2 more" in said
