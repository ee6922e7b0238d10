"""Runs the groups, measures whole processes and reports the figures."""
