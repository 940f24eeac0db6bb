"""Tasks that never rest, but move no file. Each acts whenever the daemon has listed a folder."""

BUSY_WORK = {
    "saves by rename": [
        ("touch", "a/tmp"),
        ("rename", "a/tmp", "a/saved.md"),
        ("touch", "a/tmp"),
        ("touch", "b/{n}.tmp"),
        ("rename", "b/{n}.tmp", "b/saved.md"),
    ],
    "saves from another folder": [("touch", "a/tmp"), ("rename", "a/tmp", "b/saved.md")],
    "journals": [
        ("touch", "a/journal"),
        ("unlink", "a/journal"),
        ("touch", "a/journal"),
        ("touch", "b/journal"),
        ("unlink", "b/journal"),
    ],
    "new files": [("touch", "a/{n}.md"), ("touch", "b/{n}.md")],
    "lock folders": [("mkdir", "a/lock"), ("rmdir", "a/lock")],
}


def keep_busy(daemon, top, work):
    """`top` has the folders `a` and `b`."""
    steps = [(step, *(f"{top}/{each}" for each in paths)) for step, *paths in BUSY_WORK[work]]
    daemon.probe("play", "list a folder", steps, True)
