"""Where tasks run: on threads here for a small input, and otherwise on a Dask cluster."""
