"""One module for each group of figures.

A module's name is the group's, and the first line of its docstring is the group's heading. It
defines `figures(bench: Bench) -> Iterator[Figure]`.
"""
