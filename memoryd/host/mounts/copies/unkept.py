"""Telling a release what its copy has that no merge can take."""

from collections.abc import Callable
from contextlib import suppress

from memoryd import fs
from memoryd.host.mounts.copies.filling import home_path
from memoryd.host.mounts.copies.table import Copy, State
from memoryd.host.state.lease import Lease
from memoryd.host.state.outcome import Outcome
from memoryd.store.files import places, repositories

Shown = Callable[[str], str]
"""Gives a path of the home as a message may have it."""


def report_places(
    copy: Copy, home: fs.Folder, found: places.Found, outcome: Outcome, shown: Shown
) -> None:
    """Say where the task may have written, other than in the copy's regular files."""
    own = {place.home for place in copy.lease.places}
    for entry in found.special:
        path, why = home.join(shown(entry.path)), f"is a {entry.kind}, and isn't kept."
        if entry.path in own:
            outcome.leave(path, why)
        else:
            outcome.warn(f"{path} {why}")
    if copy.state is not State.MERGING:
        return
    for place in copy.lease.places:
        with suppress(OSError):  # What can't be read is reported as that.
            if not (place.is_file or home.stat(place.home)):
                outcome.warn(
                    f"{home.join(place.home)} was removed or moved before the release. "
                    "What the task wrote in it after the last merge isn't kept."
                )


def report_unreadable(lease: Lease, found: places.Found, outcome: Outcome, shown: Shown) -> None:
    for path, cause in found.unreadable.items():
        why = f"can't be read ({cause}), and isn't kept. Make it readable, and release again."
        if cause == repositories.CHANGING:
            why = f"isn't kept, since {cause}. Release again when git has ended."
        outcome.leave(f"{lease.home}/{shown(_in_home(lease, found, path))}", why)


def _in_home(lease: Lease, found: places.Found, path: str) -> str:
    if entry := found.files.get(path):
        return entry.path
    return home_path(lease, path).rstrip("/") if places.place_of(lease.runtime, path) else path
