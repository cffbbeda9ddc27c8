"""Checks a function of plain arrays, with no PyTorch: NumPy's attention is watched, and any function obeys the laws."""
