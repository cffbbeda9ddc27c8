"""Reads each step of a model by its numbers. A step is of a known form, or leaves a clue, or is listed as not read.

No form goes by the spelling of a step, or by the name of a module or a package. docs/python.md lists them.
"""
