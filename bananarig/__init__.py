"""Teach a computer an object in a minute."""
