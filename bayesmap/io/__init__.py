"""Files: time series, sky maps, results, and the folder of a run."""
