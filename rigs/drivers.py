"""Finding a driver by the name that a rig file gives it: ours, or a plug-in's."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from rigs.device import Device
from rigs.errors import RigError

_BUILT_IN = {
    "camera": {
        "opencv": "rigs.cameras.opencv:OpenCvCamera",
        "zeromq": "rigs.cameras.remote:RemoteCamera",
        "simulated": "rigs.cameras.simulated:SimulatedCamera",
    },
    "turntable": {
        "grbl": "rigs.turntables.grbl:GrblTurntable",
        "ciclop": "rigs.turntables.ciclop:CiclopTurntable",
        "marlin": "rigs.turntables.marlin:MarlinTurntable",
        "manual": "rigs.turntables.manual:ManualTurntable",
    },
    "lights": {
        "dmx": "rigs.lights.dmx:DmxLights",
        "wled": "rigs.lights.wled:WledLights",
        "pwm": "rigs.lights.pwm:PwmLights",
        "manual": "rigs.lights.manual:ManualLights",
    },
    "backdrop": {
        "screen": "rigs.backdrops.screen:ScreenBackdrop",
        "manual": "rigs.backdrops.manual:ManualBackdrop",
    },
}


def find_driver(kind: str, name: str) -> Any:
    """The class of the driver `name`. Plug-ins register theirs in the entry-point group `bananarig.KIND`."""
    group = f"bananarig.{kind}"
    if name in _BUILT_IN[kind]:
        return EntryPoint(name, _BUILT_IN[kind][name], group).load()
    plug_ins = {point.name.lower(): point for point in entry_points(group=group)}
    if name not in plug_ins:
        raise RigError(
            f"`driver` must be one of {', '.join([*_BUILT_IN[kind], *plug_ins])}, not {name[:60]!r}."
        )
    try:
        driver = plug_ins[name].load()
    except Exception as error:  # importing someone else's package can fail in any way
        raise RigError(f"the plug-in {plug_ins[name].value} cannot be loaded: {error!r}") from error
    if not (isinstance(driver, type) and issubclass(driver, Device) and getattr(driver, "kind", "") == kind):
        raise RigError(
            f"the plug-in {plug_ins[name].value} is not a subclass of bananarig.devices.{kind.title()}."
        )
    return driver
