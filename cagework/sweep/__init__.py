"""Checking many recipes, on this host or on a Dask cluster, with results that an interrupted sweep keeps."""
