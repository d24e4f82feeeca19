"""Datasets: opening them, and their views and steps."""
