"""Cameras, turntables, lights, backdrops and the rig file; frames over ZeroMQ; the page server."""
