"""What the simulated camera sees. Lengths are in mm, z is up, and colours are BGR."""

from firmware_sim.scene.loading import load_subject
from firmware_sim.scene.rig_scene import RigState, Scene, SceneSettings
from firmware_sim.scene.subjects import Subject

__all__ = ["RigState", "Scene", "SceneSettings", "Subject", "load_subject"]
