"""The parts of nearwise.dask."""
