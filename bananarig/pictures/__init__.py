"""Pictures of wavelets and graphs, as BGR arrays."""
