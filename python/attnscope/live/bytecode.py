"""What the user's code does with the result of a call or an operator, as its bytecode tells."""

from __future__ import annotations

import dis
import functools
from typing import Literal

from .frames import Frame

Fate = Literal["dropped", "never read", "returned", "kept"]

JUMPS = {*dis.hasjrel, *dis.hasjabs}
# No step whose name starts so is followed by the next one.
ENDS = ("RETURN", "RAISE", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE")


@functools.cache
def fate_of_result(frame: Frame) -> Fate:
    """It is dropped if it stands as a statement, and never read if it goes into a variable that is not."""
    code = frame.code
    steps = list(dis.get_instructions(code))
    later = [place for place, step in enumerate(steps) if step.offset > frame.offset and step.opname != "EXTENDED_ARG"]
    if not later:
        return "kept"
    taker = steps[later[0]]
    if taker.opname == "RETURN_VALUE":
        return "returned"
    if taker.opname == "POP_TOP":
        return "dropped"
    if not taker.opname.startswith("STORE_FAST"):
        return "kept"
    name, *others = names_in(taker)
    # An underscore says that it is not wanted.
    if name.startswith("_") or name in others or "locals" in code.co_names:
        return "kept"
    handlers = [entry.target for entry in getattr(dis.Bytecode(code), "exception_entries", [])]
    starts = [later[0] + 1] + [place for place, step in enumerate(steps) if step.offset in handlers]
    return "kept" if is_read(name, steps, starts) else "never read"


def names_in(step: dis.Instruction) -> tuple[str, ...]:
    """Newer Pythons join two steps on variables into one."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def is_read(name: str, steps: list[dis.Instruction], starts: list[int]) -> bool:
    """Whether any way through the code reads the variable before it is assigned anew."""
    places = {step.offset: place for place, step in enumerate(steps)}
    waiting, seen = list(starts), set()
    while waiting:
        place = waiting.pop()
        if place in seen or place == len(steps):
            continue
        seen.add(place)
        step = steps[place]
        if "FAST" in step.opname and name in names_in(step):
            # STORE_FAST_LOAD_FAST assigns its first variable, and reads its second.
            if step.opname.startswith("STORE") and ("LOAD" not in step.opname or names_in(step)[0] == name):
                continue
            return True
        if step.opcode in JUMPS:
            waiting.append(places[step.argval])
        if not step.opname.startswith(ENDS):
            waiting.append(place + 1)
    return False
