"""Scripts that turn the sweeps of ``params/`` into the figures and tables of the manual."""
