"""Running a plan on a rig, checked through the camera at every step."""
