"""Capture on the simulated rig: its time at real speed, and surviving `kill -9`.

python -m benchmarks.capture time
python -m benchmarks.capture kill [OBJECT]
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from acquisition.recording import Recording, is_recording
from bananarig.capturing import capture
from firmware_sim.person import CHORE_S
from firmware_sim.scene import load_subject
from tests.simulated_rigs import watched_rig

KILLS = 20
FULL_SIZE = {"size": (640, 480)}


def measure_time(folder: Path) -> None:
    """The simulator has a process of its own, so that this one's CPU time is all our own work."""
    rig = folder / "rig.toml"
    serve = [sys.executable, "-m", "bananarig", "sim", "--real-time", "--out", rig]
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as simulator:
        try:
            simulator.stdout.readline()
            start_s, start_cpu_s, start_thread_s = (
                time.perf_counter(),
                time.process_time(),
                time.thread_time(),
            )
            frames = len(capture(rig, "can", folder / "can").finished)
            total_s = time.perf_counter() - start_s
            cpu_s, thread_s = time.process_time() - start_cpu_s, time.thread_time() - start_thread_s
        finally:
            simulator.terminate()
    with watched_rig(folder, scene=FULL_SIZE) as instant:
        instant.capture()
        device_s = instant.world.now_s - CHORE_S * len(instant.simulator.person.errands)
    print(
        f"{frames} frames in {total_s:.1f} s; the devices alone, by the simulator's clock: {device_s:.1f} s"
    )
    print(f"own work between waits: {thread_s:.1f} s ({thread_s / total_s:.1%})")
    print(
        f"with the threads that write frames and serve pages meanwhile: {cpu_s:.1f} s ({cpu_s / total_s:.1%})"
    )


def survive_kills(folder: Path, subject: str | None) -> None:
    """One recording of 24 × 6 frames. Each run is killed a random number of camera frames after its start."""
    rng = random.Random(0)
    kept: dict[Path, bytes] = {}
    kills = 0
    with watched_rig(folder, subject=load_subject(subject), scene=FULL_SIZE) as rig:
        command = [
            sys.executable,
            "-m",
            "bananarig",
            "capture",
            rig.path,
            "--name",
            "can",
            "--out",
            rig.out,
            "--resume",
        ]
        while kills < KILLS:
            # Every fourth kill comes early, while the angle is still being searched for.
            early = kills % 4 == 3
            goal = (
                rig.world.faults.move_count + rng.randint(1, 12) if early else len(kept) + rng.randint(1, 14)
            )
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                while process.poll() is None and goal > (
                    rig.world.faults.move_count if early else len(list(rig.out.glob("frames/*.png")))
                ):
                    time.sleep(0.005)
                time.sleep(rng.uniform(0, 0.03))
                if process.poll() is not None:
                    break
                process.kill()
            kills += 1
            assert all(path.read_bytes() == content for path, content in kept.items()), "a frame was lost"
            if is_recording(rig.out):
                recording = Recording(rig.out)
                kept = {
                    (path := recording.frame(shot).path): path.read_bytes() for shot in recording.finished
                }
        subprocess.run(command, check=True)
        assert all(path.read_bytes() == content for path, content in kept.items()), "a frame was lost"
        recording = rig.check_frames(tolerance_deg=0.5)
    assert set(recording.finished) == set(recording.plan.shots())
    print(f"{kills} kills: no frame lost; all {len(recording.finished)} frames are right to 0.5°")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] == ["time"]:
            measure_time(Path(scratch))
        elif sys.argv[1:2] == ["kill"]:
            survive_kills(Path(scratch), next(iter(sys.argv[2:]), None))
        else:
            sys.exit(__doc__)
