"""Lamp controllers: the contract in `base`, and a driver per kind."""
