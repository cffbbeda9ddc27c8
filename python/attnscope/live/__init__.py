"""Everything that touches a live PyTorch model. It records and probes, and the crate ranks and words.

`call` runs a copy of the model (`copying`) on a `tape`, which makes a `graph` of its operations. `sites` finds the
attention in that graph, and `layers` groups it. Any stretch of the graph can be run again on other values (`replay`).
That is how `forms` recognises each step by its numbers, and how `laws` tests the whole. Both leave `clues`.
"""
