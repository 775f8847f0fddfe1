"""A whole rig: its devices on real ports, one thread that serves them, and the rig file that names them.

By default time passes only while the host waits for something: a move, a frame or a person. It then jumps, so
a capture is quick, and the same however busy the machine is.
"""

import json
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import zmq

from firmware_sim import tablet
from firmware_sim.boards.base import Board, GcodeBoard
from firmware_sim.boards.grbl import FluidNc, Grbl, GrblHal
from firmware_sim.boards.horus import Horus
from firmware_sim.boards.lights import DmxUsbPro, Wled
from firmware_sim.boards.marlin import Marlin
from firmware_sim.errors import SimulatorError
from firmware_sim.faults import Faults
from firmware_sim.network_cameras import MjpegCamera, ZeroMqCamera
from firmware_sim.person import CHORE_S, Person
from firmware_sim.ports import SerialPort
from firmware_sim.scene import Scene, SceneSettings, Subject
from firmware_sim.webcam import Webcam
from firmware_sim.world import World

_TABLES: dict[str, tuple[Callable[[World, bool], GcodeBoard], str]] = {
    "grbl": (Grbl, "grbl"),
    "grblhal": (GrblHal, "grbl"),
    "fluidnc": (FluidNc, "grbl"),
    "ciclop": (Horus, "ciclop"),
    "marlin": (Marlin, "marlin"),
}
_LIGHTS: dict[str, Callable[[World], Board]] = {"dmx": DmxUsbPro, "wled": Wled}
_NETWORK_CAMERAS: dict[str, tuple[type[MjpegCamera | ZeroMqCamera], str]] = {
    "mjpeg": (MjpegCamera, "opencv"),
    "zeromq": (ZeroMqCamera, "zeromq"),
}


@dataclass(frozen=True)
class Hardware:
    """What the simulated rig is made of."""

    turntable: str = "grbl"
    """grbl, grblhal, fluidnc, ciclop, marlin, manual or none. A top-down rig has none."""
    lights: str = "dmx"
    """dmx, wled, pwm, manual or none."""
    backdrop: str = "screen"
    """screen, manual or none."""
    camera: str = "usb"
    """usb, mjpeg or zeromq."""
    tilt_motor: bool = True
    gear_ratio: float = 1.0
    scene: SceneSettings = field(default_factory=SceneSettings)


class Simulator:
    """Serves `hardware` with `subject` on it until closed. Hold `lock` to touch `world` from outside."""

    def __init__(
        self,
        subject: Subject,
        hardware: Hardware | None = None,
        faults: Faults | None = None,
        real_time: bool = False,
    ) -> None:
        self.hardware = hardware = _consistent(hardware or Hardware())
        self.scene = Scene(subject, hardware.scene)
        self.world = world = World(hardware.scene.lamp_count, faults, hardware.gear_ratio)
        self.webcam, self.person = Webcam(world, hardware.scene.size), Person(world)
        self.lock = threading.RLock()
        self._real_time = real_time or hardware.camera != "usb"
        self._started_s = time.monotonic()
        self.ports: dict[str, SerialPort] = {}
        if hardware.turntable in _TABLES:
            self.ports["turntable"] = SerialPort(
                _TABLES[hardware.turntable][0](world, hardware.lights == "pwm")
            )
        if hardware.lights in _LIGHTS:
            self.ports["lights"] = SerialPort(_LIGHTS[hardware.lights](world))
        self._control: zmq.Socket = zmq.Context.instance().socket(zmq.REP)
        self._control.setsockopt(zmq.MAXMSGSIZE, 2**16)
        self._control_port: int = self._control.bind_to_random_port("tcp://127.0.0.1")
        self._network_camera = None
        if hardware.camera in _NETWORK_CAMERAS:
            self._network_camera = _NETWORK_CAMERAS[hardware.camera][0](self._look, world.faults)
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="simulator", daemon=True)
        self._thread.start()

    def rig_file(self) -> dict[str, Any]:
        """The contents of a rig file for these devices."""
        hardware, lamps = self.hardware, range(self.hardware.scene.lamp_count)
        rig: dict[str, Any] = {"version": 1, "setup": "top-down" if hardware.scene.top_down else "side-on"}
        rig["simulator"] = {"port": self._control_port}
        rig["camera"] = {"driver": "simulated"}
        if self._network_camera:
            driver = _NETWORK_CAMERAS[hardware.camera][1]
            rig["camera"] = {"driver": driver, "source": self._network_camera.source, "latency_s": 0.1}
        if hardware.turntable in _TABLES:
            rig["turntable"] = {"driver": _TABLES[hardware.turntable][1], "port": self.ports["turntable"].url}
            rig["turntable"]["gear_ratio"] = hardware.gear_ratio
            if hardware.tilt_motor and hardware.turntable != "ciclop":
                rig["turntable"]["tilt"] = {"axis": "Y"}
        elif hardware.turntable == "manual":
            rig["turntable"] = {"driver": "manual"}
        if hardware.lights != "none":
            wiring: dict[str, dict[str, Any]] = {
                "dmx": {"channels": [lamp + 1 for lamp in lamps]},
                "wled": {"segments": list(lamps)},
                "pwm": {"outputs": list(lamps)},
                "manual": {"lamps": [f"lamp {lamp + 1}" for lamp in lamps]},
            }
            port = {"port": self.ports["lights"].url} if "lights" in self.ports else {}
            rig["lights"] = [{"driver": hardware.lights, **port, **wiring[hardware.lights]}]
        if hardware.backdrop != "none":
            rig["backdrop"] = {"driver": hardware.backdrop} | (
                {"port": 0} if hardware.backdrop == "screen" else {}
            )
        return rig

    def settle(self) -> None:
        """Take in every byte sent so far, and catch up with the time."""
        with self.lock:
            boards = [port.board for port in self.ports.values()]
            if self._real_time:
                self._advance(time.monotonic() - self._started_s)
            for port in self.ports.values():
                port.serve()
            while not self._real_time and (working := [board for board in boards if board.is_working()]):
                self._advance(min(board.next_event_s() for board in working))
            self.person.watch()
            for port in self.ports.values():
                port.flush()

    def close(self) -> None:
        if self._closing:
            return
        self._closing = True
        self._thread.join()
        if self._network_camera:
            self._network_camera.close()
        self.settle()
        for port in self.ports.values():
            port.close()
        self._control.close(linger=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _serve(self) -> None:
        while not self._closing:
            with self.lock:
                sockets = [socket for port in self.ports.values() for socket in port.sockets()]
                waits_s = [0.05] + [
                    p.boots_at_s - time.monotonic() for p in self.ports.values() if p.boots_at_s
                ]
                if self._real_time:
                    waits_s += [port.board.next_event_s() - self.world.now_s for port in self.ports.values()]
                numbers = [socket.fileno() for socket in sockets]
            watched: list[Any] = [(each, zmq.POLLIN) for each in [self._control, *numbers]]
            zmq.zmq_poll(watched, max(0, math.ceil(1000 * min(waits_s))))
            # Bytes sent to a device before a request must act before it.
            request = self._control.recv_multipart()[0] if self._control.poll(0) else None
            self.settle()
            if request is not None:
                self._control.send_multipart(self._reply(request), copy=False)

    def _advance(self, to_s: float) -> None:
        devices: list[Board | Webcam] = [*(port.board for port in self.ports.values()), self.webcam]
        while (due_s := min(device.next_event_s() for device in devices)) <= to_s:
            self.world.now_s = max(self.world.now_s, due_s)
            for device in devices:
                device.run()
        self.world.now_s = max(self.world.now_s, to_s)

    def _wait_until(self, time_s: float) -> None:
        if self._real_time:
            time.sleep(max(0.0, time_s - (time.monotonic() - self._started_s)))
        self._advance(time_s)

    def _look(self) -> np.ndarray:
        with self.lock:
            self.settle()
            state = self.world.state()
        return self.scene.render(state)

    def _paint(self, picture: np.ndarray) -> None:
        with self.lock:
            self.world.show(picture)

    def _reply(self, request: bytes) -> list[Any]:
        """A request is the JSON list [name, arguments…]; a reply, a JSON object and perhaps pixels."""
        try:
            with self.lock:
                result = self._call(*json.loads(request))
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            return [json.dumps({"error": str(error)}).encode()]
        if isinstance(result, np.ndarray):
            return [json.dumps({"result": result.shape}).encode(), np.ascontiguousarray(result)]
        return [json.dumps({"result": result}).encode()]

    def _call(self, name: str, *arguments: Any) -> Any:
        webcam = self.webcam
        calls: dict[str, Callable[..., Any]] = {
            "now": lambda: self.world.now_s,
            "do": self._do,
            "answer": self.person.answer,
            "open_page": lambda url: tablet.open_page(str(url), self._paint),
            "open": webcam.open,
            "get": webcam.get,
            "set": webcam.set,
            "grab": self._grab,
            "retrieve": lambda: webcam.grabbed and self.scene.render(webcam.grabbed),
        }
        return calls[name](*arguments)

    def _do(self, chores: list[tuple[str, Any]]) -> None:
        self.person.do(chores)
        self._wait_until(self.world.now_s + (0.05 if self._real_time else CHORE_S))

    def _grab(self) -> bool:
        ready_s = self.webcam.ready_s()
        if ready_s is not None:
            self._wait_until(ready_s)
            self.webcam.grab()
        return ready_s is not None


def _consistent(hardware: Hardware) -> Hardware:
    """The scene follows the devices: no lamp without a controller, no glow without a screen."""
    turntable = "none" if hardware.scene.top_down else hardware.turntable
    lamp_count = 0 if hardware.lights == "none" else hardware.scene.lamp_count
    if hardware.lights == "pwm":
        if turntable not in _TABLES or turntable == "ciclop":
            raise SimulatorError("PWM lights need a GRBL or Marlin turntable to share a board with.")
        lamp_count = lamp_count if turntable == "marlin" else 1
    screen = {"has_screen": hardware.backdrop != "none", "screen_glows": hardware.backdrop == "screen"}
    scene = replace(hardware.scene, lamp_count=lamp_count, **screen)  # type: ignore[arg-type]
    return replace(hardware, turntable=turntable, scene=scene)
