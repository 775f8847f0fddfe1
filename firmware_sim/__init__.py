"""Devices that speak the real protocols byte for byte, and the scene that their camera sees."""
