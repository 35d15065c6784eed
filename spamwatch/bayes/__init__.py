"""Smoothing, training, scoring and metrics. Pure: no disk and no clock."""
