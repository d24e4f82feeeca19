"""Loaders, their states, and the way of a batch to its device."""
