"""A terminal's colour codes as classes of the pages' style sheet."""

import colorsys
import re
from collections.abc import Iterator

from markupsafe import Markup, escape

from orchestrator.reports.wording import printable

_CODE = re.compile(r"\x1b\[([0-9;:]{0,60})m")
_NAMES = ("grey", "red", "green", "yellow", "blue", "magenta", "cyan", "")
_BY_HUE = ("red", "yellow", "green", "cyan", "blue", "magenta")
_EFFECTS = {1: "bold", 2: "faint", 3: "italic", 4: "underline"}
_ENDS = {22: ("bold", "faint"), 23: ("italic",), 24: ("underline",), 39: ("ink",), 49: ("paper",)}


class Pen:
    """It keeps its colour from line to line, as a terminal does."""

    def __init__(self) -> None:
        self._classes: dict[str, str] = {}

    def write(self, line: str) -> Markup:
        # Without its NULs, most of what Windows tools write as UTF-16 can be read.
        line = line.replace("\0", "")
        # A progress bar draws itself over and over; its last state is what a terminal shows.
        *erased, last = line.rstrip("\r\n").split("\r")
        for code in _CODE.findall("".join(erased)):
            self._apply(code)
        html = []
        for index, piece in enumerate(_CODE.split(last)):
            if index % 2:
                self._apply(piece)
            elif piece:
                text = escape(printable(piece))
                classes = " ".join(filter(None, self._classes.values()))
                html.append(f'<span class="{classes}">{text}</span>' if classes else text)
        return Markup("".join(html))

    def _apply(self, code: str) -> None:
        numbers = (int(part or 0) for part in re.split(";|:+", code))
        for number in numbers:
            if number == 0:
                self._classes.clear()
            elif number in _EFFECTS:
                self._classes[_EFFECTS[number]] = _EFFECTS[number]
            elif number in _ENDS:
                self._classes.update(dict.fromkeys(_ENDS[number], ""))
            elif number // 10 in (3, 9):
                self._classes["ink"] = _colour(number, numbers)
            elif number // 10 in (4, 10):
                self._classes["paper"] = "marked" if _colour(number, numbers) else ""


def _colour(number: int, following: Iterator[int]) -> str:
    """The nearest of a few colours that can be read in both themes."""
    if number % 10 < 8:
        return _NAMES[number % 10]
    if next(following, 0) == 2:
        return _nearest(*(min(next(following, 0), 255) / 255 for _ in "rgb"))
    index = next(following, 0)
    if index < 16:
        return _NAMES[index % 8]
    if index < 232:
        return _nearest(*((index - 16) // place % 6 / 5 for place in (36, 6, 1)))
    return "grey"


def _nearest(*rgb: float) -> str:
    hue, saturation, _ = colorsys.rgb_to_hsv(*rgb)
    return _BY_HUE[round(hue * 6) % 6] if saturation > 0.25 else ""
