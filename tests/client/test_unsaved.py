"""A `with` block says so if its release couldn't keep everything."""

import warnings

import pytest


def redirect(home):
    (home / "memories").unlink()
    (home / "memories").symlink_to(home / "elsewhere")


def test_the_end_of_a_block_warns(daemon, home):
    with pytest.warns(RuntimeWarning, match="isn't kept"), daemon.client.mount("a", home):
        redirect(home)


def test_a_caller_that_has_had_the_reply_gets_no_warning(daemon, home):
    with warnings.catch_warnings(action="error"), daemon.client.mount("a", home) as lease:
        redirect(home)
        assert lease.release().unsaved
