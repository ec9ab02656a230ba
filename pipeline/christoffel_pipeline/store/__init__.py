"""The Zarr store: its plan, its work in progress, its arrays, and the commit that finishes it."""
