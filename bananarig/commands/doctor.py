"""`bananarig doctor`."""

import click

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command("doctor")
@click.argument("rig")
def command(rig: str) -> None:
    """Try every device of a rig, and say what is wrong.

    The exit status is 1 if a device has a fault. Warnings are about the quality of the picture.
    """
    from acquisition.capture.doctor import examine
    from bananarig.rigging import named_rig

    faults = []
    with named_rig(rig) as file:
        for verdict, subject, text in examine(file):
            click.echo(f"{click.style(f'{verdict:8}', fg=_COLOURS[verdict])}{subject}: {text}")
            if verdict == "fault":
                faults.append(subject)
    if faults:
        raise click.ClickException(f"The rig is not ready. At fault: {', '.join(faults)}.")
