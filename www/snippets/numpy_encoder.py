import numpy as np
from my_encoder import Encoder  # yours

import attnscope  # pip install the wheel that ./dev wheel builds, or the repository's git URL

encoder = Encoder()  # yours, unchanged
tokens = ["the", "cat", "sat", "on", "the", "mat", "all", "day"]  # yours
x = np.random.default_rng(0).normal(size=(1, len(tokens), 16))  # yours: vectors, or ids

report = attnscope.check(encoder.forward, (x,), tokens=tokens)  # as you call it
print(report)
report.trace.save("run.safetensors")  # drop this file, or call report.show()
