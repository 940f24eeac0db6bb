import pytest

from memoryd.store.files.pending_writes import PendingWrite
from memoryd.store.merge.pending import appended


@pytest.mark.parametrize(
    ("content", "begun", "added", "expected"),
    [
        (b"a\n", b"", b"b\n", b"a\nb\n"),
        (b"a", b"", b"b\n", b"a\nb\n"),
        (b"a\nha", b"ha", b"lf\nb\n", b"a\nhalf\nb\n"),
        (b"ha\nha\nx\n", b"ha", b"lf\nb\n", b"ha\nhalf\nx\nb\n"),
        (b"ha\r\nx\r\n", b"ha", b"lf\r\nb\r\n", b"half\r\nx\r\nb\r\n"),
        (b"aha\n", b"ha", b"lf\n", b"aha\nhalf\n"),
        (b"x\n", b"deleted", b"\nb", b"x\nb"),
    ],
)
def test_collected_lines_go_at_the_end_and_complete_the_one_that_was_begun(
    content, begun, added, expected
):
    assert appended(content, [PendingWrite("log", 0o600, begun, added, True)]) == expected
