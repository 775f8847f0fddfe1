"""`bananarig sim`."""

import time
from pathlib import Path

import click

from bananarig.options import PATH, force_option
from bananarig.options.capture import SETUPS

_TURNTABLES = ["grbl", "grblhal", "fluidnc", "ciclop", "marlin", "manual", "none"]


@click.command("sim")
@click.argument("subject", metavar="[OBJECT]", type=PATH, required=False)
@click.option("--out", type=PATH, required=True, metavar="RIG", help="The rig file to write.")
@click.option("--setup", type=SETUPS, default="side-on")
@click.option("--turntable", type=click.Choice(_TURNTABLES), default="grbl")
@click.option("--lights", type=click.Choice(["dmx", "wled", "pwm", "manual", "none"]), default="dmx")
@click.option("--backdrop", type=click.Choice(["screen", "manual", "none"]), default="screen")
@click.option("--camera", type=click.Choice(["usb", "mjpeg", "zeromq"]), default="usb")
@click.option(
    "--fault", "faults", multiple=True, metavar="NAME[@MOVE]", help="A fault to inject, such as stall@5."
)
@click.option("--real-time", is_flag=True, help="Take as long as real devices do.")
@force_option
def command(
    subject: Path | None,
    out: Path,
    setup: str,
    turntable: str,
    lights: str,
    backdrop: str,
    camera: str,
    faults: tuple[str, ...],
    real_time: bool,
    force: bool,
) -> None:
    """Serve a simulated rig on real ports, until Ctrl-C.

    OBJECT is a mesh file or a folder of cut-outs; without it, a can.
    """
    import tomlkit

    from acquisition.files import check_output_file, write_atomically
    from acquisition.kinds import RIG
    from firmware_sim.faults import Faults
    from firmware_sim.scene import SceneSettings, load_subject
    from firmware_sim.simulator import Hardware, Simulator

    check_output_file(out, force, RIG)
    hardware = Hardware(
        turntable, lights, backdrop, camera, scene=SceneSettings(top_down=setup == "top-down")
    )
    with Simulator(load_subject(subject), hardware, Faults(faults), real_time) as simulator:
        header = "# Written by `bananarig sim`. Its ports are open for as long as that runs.\n"
        write_atomically(out, (header + tomlkit.dumps(simulator.rig_file())).encode())
        try:
            click.echo(f"Serving {out}. Stop with Ctrl-C.")
            while True:
                time.sleep(1)
        except KeyboardInterrupt:
            click.echo("Stopped.", err=True)
