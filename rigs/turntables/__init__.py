"""Turntables, with or without an arm that tilts the camera: the contract in `base`, and a driver per kind."""
