"""Wavelets, learning, matching and the model file. Arrays in, arrays out."""
