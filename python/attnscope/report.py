"""The crate's report, as Python objects that print well in a terminal and in a notebook."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any, Literal

from ._native import CAUSES, RULES, report_without_maps
from .errors import AttnscopeError, FaultError
from .evidence import Ledger
from .files import without_gaps

if TYPE_CHECKING:
    from .trace import Trace

Severity = Literal["error", "warning", "note"]
Level = Literal["ok", "warning", "error"]

# These show on light and dark themes alike.
COLOURS = {"ok": "#2e9e5b", "note": "#888", "warning": "#d18b00", "error": "#e0443e"}


@dataclass(frozen=True)
class Frame:
    """A line of the user's code."""

    file: str
    line: int
    source: str


@dataclass(frozen=True)
class Finding:
    """One fault or note, at the first place where it shows. Indices count from 0, and `line` from 1."""

    rule: str
    severity: Severity
    title: str
    message: str
    advice: str
    cause: str | None
    alternatives: tuple[str, ...]
    site: Literal["self", "decoder", "cross"]
    layer: int | None
    head: int | None
    item: int | None
    row: int | None
    module: str | None
    file: str | None
    line: int | None
    source: str | None
    """The text of that line."""
    wrong: str | None
    """How the mistake is typically written."""
    right: str | None
    stack: tuple[Frame, ...] = ()
    """The user's lines that led there, the outermost first."""


@dataclass(frozen=True)
class Unchecked:
    """A rule that could not be put to the test."""

    rule: str
    reason: str


@dataclass(frozen=True, repr=False)
class Report:
    """What the checks found. A clean report says what was checked, never that the model is correct."""

    level: Level
    headline: str
    verdict: str
    findings: list[Finding]
    """The likeliest root cause first, and notes last."""
    checked: list[str]
    unchecked: list[Unchecked]
    design: str
    """A live model as built. Empty unless the report comes from `check`."""
    _trace: Trace | None = field(compare=False)
    _text: str
    _data: dict[str, Any]

    @property
    def trace(self) -> Trace:
        if self._trace is None:
            raise AttnscopeError("No maps were seen, so there is no trace. Give them to attnscope.load.", "unsupported")
        return self._trace

    @property
    def faults(self) -> list[Finding]:
        """The errors and warnings."""
        return [finding for finding in self.findings if finding.severity != "note"]

    def raise_for_faults(
        self, *, warnings: bool = True, require: str | Iterable[str] = (), ignore: str | Iterable[str] = ()
    ) -> None:
        """Raises `FaultError`, with this report as its message, if there is an error or a warning.

        Args:
            require: Rules that must have been put to the test.
            ignore: Rules or causes that are accepted.
        """
        __tracebackhide__ = True
        required = known_ids(require, RULES, "rule")
        accepted = known_ids(ignore, RULES + CAUSES, "rule or cause")
        faults = [fault for fault in self.faults if fault.rule not in accepted and fault.cause not in accepted]
        if any(warnings or fault.severity == "error" for fault in faults):
            raise FaultError(self._text)
        reasons = {entry.rule: entry.reason for entry in self.unchecked}
        for rule in (rule for rule in required if rule not in self.checked):
            raise FaultError(f"{rule} is required, and was not tested. {reasons.get(rule, '')}\n\n{self._text}")

    def to_json(self) -> str:
        """The report as the JavaScript API gives it, with each head's statistics."""
        return json.dumps(self._data)

    def show(self, *, height: int = 900, block: bool | None = None) -> None:
        """Opens the page on the maps and these findings. See `Trace.show`."""
        self.trace.show(height=height, block=block)

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str:
        reasons = "".join(f"<li><code>{escape(x.rule)}</code>: {escape(x.reason)}</li>" for x in self.unchecked)
        design = f'<pre style="white-space: pre-wrap">{escape(self.design)}</pre>' if self.design else ""
        return (
            '<div style="max-width: 60em">'
            f'<b style="color: {COLOURS[self.level]}">{self.level.capitalize()}:</b> <b>{escape(self.headline)}</b>'
            f"<div>{escape(self.verdict)}</div>"
            f"{''.join(map(finding_html, self.findings))}"
            f"{design}"
            f"<details><summary>{len(self.checked)} rules checked, and {len(self.unchecked)} not</summary>"
            f"Checked: {escape(', '.join(self.checked))}. Passing them does not prove a model correct."
            f"<ul>{reasons}</ul></details></div>"
        )


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    """A report whose first fault is the first step that differs from the reference."""

    reference: Trace = field(compare=False)

    @property
    def agrees(self) -> bool:
        return not self.faults

    def show(self, *, height: int = 900, block: bool | None = None) -> None:
        """Opens the page on both sets of maps and their difference."""
        from .viewer import show

        traces = {"reference.safetensors": self.reference, "mine.safetensors": self.trace}
        show([[(name, trace.to_bytes())] for name, trace in traces.items()], height=height, block=block)


def known_ids(ids: str | Iterable[str], known: list[str], what: str) -> list[str]:
    listed = [ids] if isinstance(ids, str) else list(ids)
    for name in listed:
        if name not in known:
            near = "".join(f" Did you mean {one!r}?" for one in difflib.get_close_matches(str(name), known, 1))
            raise AttnscopeError(f"{name!r} is no {what}.{near}")
    return listed


def finding_html(finding: Finding) -> str:
    tags = [finding.severity, finding.cause or finding.rule, finding.module]
    parts = [f"<b>{escape(finding.title)}</b> <small>{escape(' · '.join(filter(None, tags)))}</small>"]
    parts.append(f"<div>{escape(finding.message)}</div>")
    if finding.file is not None:
        parts.append(f"<pre>{escape(finding.file)}:{finding.line}\n    {escape(finding.source or '')}</pre>")
    parts.append(f'<div style="opacity: 0.8">{escape(finding.advice)}</div>')
    if finding.wrong and finding.right:
        parts.append(f"<pre>typically wrong: {escape(finding.wrong)}\nright:           {escape(finding.right)}</pre>")
    style = f"margin: 0.7em 0; padding-left: 0.7em; border-left: 3px solid {COLOURS[finding.severity]}"
    return f'<div style="{style}">{"".join(parts)}</div>'


def read_finding(data: dict[str, Any]) -> Finding:
    source = data.get("source", {})
    code = data.get("code", {})
    return Finding(
        rule=data["rule"],
        severity=data["severity"],
        title=data["title"],
        message=data["message"],
        advice=data["advice"],
        cause=data.get("cause"),
        alternatives=tuple(data["alternatives"]),
        site=data["site"],
        layer=data.get("layer"),
        head=data.get("head"),
        item=data.get("item"),
        row=data.get("row"),
        module=data.get("module"),
        file=source.get("file"),
        line=source.get("line"),
        source=source.get("code"),
        wrong=code.get("wrong"),
        right=code.get("right"),
        stack=tuple(Frame(frame["file"], frame["line"], frame["code"]) for frame in data.get("stack", [])),
    )


def without_maps(ledger: Ledger, language: str) -> Report:
    return read_report(report_without_maps(json.dumps(without_gaps(ledger.measured())), language), None)


def read_report(text: str, trace: Trace | None) -> Report:
    answer = json.loads(text)
    data = answer["report"]
    return Report(
        level=data["level"],
        headline=data["headline"],
        verdict=data["verdict"],
        findings=[read_finding(finding) for finding in data["findings"]],
        checked=data["checked"],
        unchecked=[Unchecked(entry["rule"], entry["reason"]) for entry in data["unchecked"]],
        design=data.get("design", ""),
        _trace=trace,
        _text=answer["text"],
        _data=data,
    )
