"""The commands check and doctor."""

import os
import sys

import click

from memoryd.cli import api, output
from memoryd.cli.calls import call
from memoryd.cli.options import json_option, path
from memoryd.model.units import counted


@click.command()
@click.option("--read-data", is_flag=True, help="Also verify every digest in history.")
@click.option(
    "--repair", is_flag=True, help="Mend what can be, and rebuild the catalog if need be."
)
@json_option
def check(read_data: bool, repair: bool) -> None:
    """Check the catalog, the stores and their history.

    It changes nothing without --repair, and exits 1 if problems remain.

    \b
    Example:
      memoryd check --read-data
    """
    reply = call(api.admin.Check(read_data=read_data, repair=repair))
    if not output.as_json(reply):
        for label, problems in ("Repaired", reply.repaired), ("Problem", reply.problems):
            for each in problems:
                output.say(f"{label}: {each.path}: {each.problem}")
        for note in reply.notes:
            output.say(f"Note: {note}")
        found = counted(len(reply.problems), "problem")
        output.say(f"Checked {counted(reply.stores, 'store')}: {found}.")
    sys.exit(1 if reply.problems else 0)


@click.command()
@click.argument("target", metavar="[STORE | HOME]", required=False)
@click.option("--fix", is_flag=True, help="Mend what is safe to, after a snapshot.")
@json_option
def doctor(target: str | None, fix: bool) -> None:
    """Find what makes an agent silently forget, and keys that it has saved.

    With no argument it examines every store. It exits 1 if anything remains.

    \b
    Examples:
      memoryd doctor coder --fix
      memoryd doctor /srv/tasks/7
    """
    if target and _is_home(target):
        reply = call(api.admin.Doctor(home=path(target), fix=fix))
    else:
        reply = call(api.admin.Doctor(store=target, fix=fix))
    if not output.as_json(reply):
        for each in reply.findings:
            state = " Fixed." if each.fixed else " --fix mends this." if each.fixable else ""
            output.say(f"{each.path}: {each.problem.removesuffix('.')}.{state}")
        if not reply.findings:
            output.say("Nothing is wrong.")
    sys.exit(0 if all(each.fixed for each in reply.findings) else 1)


def _is_home(target: str) -> bool:
    if target.startswith(("/", "./", "../")) or target in (".", ".."):
        return True
    listed = call(api.host.ListStores(prefix=target)).stores if os.path.isdir(target) else None
    return listed is not None and not {target, f"{target}/default"} & {s.store for s in listed}
