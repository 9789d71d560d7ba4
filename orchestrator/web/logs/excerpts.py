"""Some lines of a log, and the steps that fold them."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from flows.wire.outcome import StepResult
from flows.wire.report import AttemptReport
from flows.wire.status import Status
from orchestrator.files.logs import Log
from orchestrator.web.logs.colours import Pen

LINES = 400
_BYTES = 48 << 10
"""On each side of the place asked for. A longer line is shown in pieces."""


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    start: int
    end: int
    html: Markup
    continued: bool


@dataclass(frozen=True)
class Excerpt:
    """Of the bytes from `start` to `end`, those before and after `lines` are yet to be fetched."""

    start: int
    end: int
    lines: Sequence[Line] = ()


@dataclass(frozen=True)
class Fold:
    step: StepResult
    excerpt: Excerpt
    open: bool


def excerpt(log: Log, start: int, end: int, around: int) -> Excerpt:
    end = min(end, log.size)
    if start >= end:
        return Excerpt(end, end)
    around = min(max(around, start), end)
    low, high = max(start, around - _BYTES), min(end, around + _BYTES)
    data = log.read(low, high - low)
    anchor = data.rfind(b"\n", 0, around - low) + 1
    before, after = io.BytesIO(data[:anchor]).readlines(), io.BytesIO(data[anchor:]).readlines()
    if low > start and len(before) > 1:
        del before[0]
    if high < end and len(after) > 1:
        del after[-1]
    before = before[-max(LINES // 4, LINES - len(after)) :]
    offset = low + anchor - sum(map(len, before))
    continued = offset > 0 and log.read(offset - 1, 1) != b"\n"
    pen, lines = Pen(), []
    for number, raw in enumerate([*before, *after][:LINES], log.line_at(offset)):
        html = pen.write(raw.decode(errors="replace"))
        lines.append(Line(number, offset, offset + len(raw), html, continued))
        offset, continued = offset + len(raw), False
    return Excerpt(start, end, lines)


def folds(log: Log, attempt: AttemptReport, focus: int | None) -> list[Fold]:
    """One for each step. The step that holds the focus is open, and so is the one at work."""
    size = log.size
    steps = attempt.steps or (StepResult(kind="run", name="Output", status=attempt.status),)
    found, start = [], 0
    for index, step in enumerate(steps):
        last = index == len(steps) - 1
        end = size if last else min(max(steps[index + 1].log_offset, start), size)
        focused = focus is not None and start <= focus < end
        is_open = focused or (last and not (attempt.finished and attempt.steps))
        if is_open or size <= _BYTES:
            shown = excerpt(log, start, end, focus if focused and focus is not None else end)
        else:
            shown = Excerpt(start, end)
        if step.status is Status.RUNNING and attempt.finished:
            step = step.model_copy(update={"status": attempt.status})
        found.append(Fold(step, shown, is_open))
        start = end
    return found
