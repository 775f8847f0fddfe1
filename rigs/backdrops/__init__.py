"""What stands behind or lies under the object: the contract in `base`, and a driver per kind."""
