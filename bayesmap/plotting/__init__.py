"""Figures. Each function returns a Matplotlib figure, and none opens a window."""
