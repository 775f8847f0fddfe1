"""Frames over ZeroMQ, in imagezmq's wire format, and the rules for who may connect."""
