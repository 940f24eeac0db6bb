"""check."""

import sys

import click

from memoryd.cli import output
from memoryd.cli.calls import call, json_option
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
    reply = call("Admin.Check", read_data=read_data, repair=repair)
    if not output.as_json(reply):
        for label, key in ("Repaired", "repaired"), ("Problem", "problems"):
            for each in reply[key]:
                output.say(f"{label}: {each['path']}: {each['problem']}")
        for note in reply["notes"]:
            output.say(f"Note: {note}")
        found = counted(len(reply["problems"]), "problem")
        output.say(f"Checked {counted(reply['stores'], 'store')}: {found}.")
    sys.exit(1 if reply["problems"] else 0)
