"""The `attnscope` command."""

from __future__ import annotations

import argparse
import io
import json
import signal
import sys
from collections.abc import Sequence

from . import _native
from .errors import AttnscopeError
from .files import read_paths

FAULT_FOUND = 1
COULD_NOT_CHECK = 2


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="attnscope", description="Says whether a Transformer's attention is healthy.")
    root.add_argument("--version", action="version", version=_native.__version__)
    commands = root.add_subparsers(dest="command", required=True)

    check = commands.add_parser(
        "check",
        help="judge saved attention, or explain weights, input and attention",
        epilog="The exit status is 0 if no fault is found, 1 if one is, and 2 if the files cannot be checked.",
    )
    check.add_argument("files", nargs="+", metavar="FILE", help="a file, or a folder of them")
    check.add_argument("--json", action="store_true", help="print the result as JSON")
    check.add_argument("--allow-warnings", action="store_true", help="let only errors set the exit status")
    check.add_argument("--causal", action=argparse.BooleanOptionalAction, help="whether later tokens should be hidden")
    check.add_argument("--axes", help="the axes of saved attention, such as LBHQK")
    check.add_argument("--heads", type=int, help="the number of heads that go with the weights")

    show = commands.add_parser("show", help="open the page, on these files if there are any")
    show.add_argument("files", nargs="*", metavar="FILE")
    show.add_argument("--port", type=int, default=0, help="the port on 127.0.0.1; any free one by default")
    show.add_argument("--no-browser", action="store_true", help="only print the address")
    return root


def check(arguments: argparse.Namespace) -> int:
    # Python's own handler would wait for the crate to return, and a search can be long.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    options = {"causal": arguments.causal, "axes": arguments.axes, "heads": arguments.heads}
    level, text, as_json = _native.check_files(read_paths(arguments.files), json.dumps(options))
    print(as_json if arguments.json else text.rstrip())
    passes = level == "ok" or (level == "warning" and arguments.allow_warnings)
    return 0 if passes else FAULT_FOUND


def show(arguments: argparse.Namespace) -> int:
    from .viewer.server import open_in_browser

    files = read_paths(arguments.files)
    open_in_browser(files, block=True, port=arguments.port, launch=not arguments.no_browser)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    # Reports hold signs such as √, which a pipe on Windows may not take.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        return check(arguments) if arguments.command == "check" else show(arguments)
    except (AttnscopeError, OSError) as error:
        print(f"attnscope: {error}", file=sys.stderr)
        return COULD_NOT_CHECK


if __name__ == "__main__":
    sys.exit(main())
