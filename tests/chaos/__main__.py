"""`make chaos`: a chaos run of any length. Its folder is kept if it fails."""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.chaos.run import WEIGHTS, chaos


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--no-kills", action="store_true", help="Kill nothing during requests.")
    parser.add_argument(
        "--without",
        nargs="+",
        default=[],
        choices=[step.__name__ for step in WEIGHTS],
        help="Steps to leave out, to narrow a failure down.",
    )
    given = parser.parse_args()
    root = Path(tempfile.mkdtemp(prefix="memoryd-chaos-")).resolve()
    counts = chaos(
        root, given.seed, seconds=given.seconds, without=given.without, kills=not given.no_kills
    )
    shutil.rmtree(root)
    print(f"Seed {given.seed} passed:", ", ".join(f"{n:,} {what}" for what, n in counts.items()))


if __name__ == "__main__":
    main()
