"""Everything that touches a live PyTorch model. It measures, and the crate judges.

`watcher` sees each operation of a run, and `steps` and `roles` say what it is. `sites` turns those that mix values into
maps. `recording` describes one run, with `readings` and `paths`, and `experiments` disturbs further runs.
"""
