"""Environments with few enough states for a table: their models and their pictures."""
