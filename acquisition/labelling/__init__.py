"""Masks and boxes without clicks: from a rig's recording, turntable photos or a video."""
