"""Repositories and registry contents to measure on."""
