"""The `attnscope` command."""

from __future__ import annotations

import argparse
import io
import signal
import sys
from collections.abc import Sequence

from . import _native
from .errors import AttnscopeError
from .files import read_paths

COULD_NOT_CHECK = 2


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="attnscope", description="Says whether a Transformer's attention is healthy.")
    root.add_argument("--version", action="version", version=_native.__version__)
    commands = root.add_subparsers(dest="command", required=True)

    # The crate reads the arguments of this one.
    commands.add_parser("check", help="judge saved attention, or explain weights, input and attention")

    show = commands.add_parser("show", help="open the page, on these files if there are any")
    show.add_argument("files", nargs="*", metavar="FILE")
    show.add_argument("--port", type=int, default=0, help="the port on 127.0.0.1; any free one by default")
    show.add_argument("--no-browser", action="store_true", help="only print the address")
    return root


def check(arguments: list[str]) -> int:
    # Python's own handler would wait for the crate to return, and a search can be long.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    files = read_paths(_native.check_paths(arguments))
    text, status = _native.check_files(arguments, [(name, [content]) for name, content in files])
    print(text)
    return status


def show(arguments: argparse.Namespace) -> int:
    from .viewer.server import open_in_browser

    # The page streams a checkpoint, which may therefore be larger than any other file.
    files = read_paths(arguments.files, is_limited=False)
    open_in_browser([files] if files else [], block=True, port=arguments.port, launch=not arguments.no_browser)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # Reports hold signs such as √, which a pipe on Windows may not take.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        return check(words[1:]) if words[:1] == ["check"] else show(parser().parse_args(words))
    except (AttnscopeError, OSError) as error:
        print(f"attnscope: {error}", file=sys.stderr)
    except MemoryError:
        print("attnscope: there is not enough memory for these files.", file=sys.stderr)
    return COULD_NOT_CHECK


if __name__ == "__main__":
    sys.exit(main())
