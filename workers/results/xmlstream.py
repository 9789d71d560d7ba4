"""Streaming untrusted, often ill-formed XML through expat. No entity is expanded or fetched."""

import codecs
import re
from collections.abc import Callable
from xml.parsers import expat

from rigci.flows.text import decoder
from rigci.workers.results import report
from rigci.workers.results.lines import clean

_DECLARED = re.compile(rb"<\?xml[^>]{0,80}encoding=[\"']([\w.-]{1,40})")
_DECODABLE = re.compile(r"iso8859-\d+|cp\d+|gbk|gb2312|gb18030|big5|shift_jis|euc_\w+|koi8-\w")
# Test tools copy a program's output into reports as it is, with characters that XML forbids.
_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_REFERENCE = re.compile(r"&#(?:x([0-9a-fA-F]{1,8})|([0-9]{1,10}));")
_ESCAPE_REFERENCE = re.compile(r"(?:&#27;|&#x0{0,2}1[bB];|#x1B)(?=\[[0-9;]{0,32}[mK])")
_START = re.compile(r"<\?xml|<!--|<!DOCTYPE|<(?:\w+:)?testsuite")
_CUT_OFF = {
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}
_HELD_BACK = 4096


class XmlError(Exception):
    """The document cannot be read any further."""


class XmlStream:
    """It calls its handlers for each element and text. What precedes the document is skipped."""

    def __init__(
        self,
        head: bytes,
        start: Callable[[str, dict[str, str]], None],
        end: Callable[[str], None],
        text: Callable[[str], None],
    ) -> None:
        self._decoder = decoder(_declared_encoding(head))
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.StartElementHandler = start
        self._parser.EndElementHandler = end
        self._parser.CharacterDataHandler = text
        self._parser.StartDoctypeDeclHandler = _refuse_declarations
        self._started = False
        self._lines_skipped = 0
        self._rest = ""
        self._ready = bytearray()
        self._parsed = 0

    def feed(self, data: bytes, *, final: bool = False) -> None:
        text = self._rest + self._decoder.decode(data, final)
        cut = len(text) if final else _safe_cut(text)
        text, self._rest = _repair(text[:cut]), text[cut:]
        if not self._started:
            start = _START.search(text)
            self._started = start is not None
            self._lines_skipped += text.count("\n", 0, start.start() if start else None)
            text = text[start.start() :] if start else ""
        if final and not self._started:
            raise XmlError("it has no <testsuites> or <testsuite> element")
        self._ready += text.encode()
        # Expat scans an unfinished tag again on each call. Doubling the portions keeps that linear.
        unfinished = self._parsed - max(self._parser.CurrentByteIndex, 0)
        if unfinished > report.XML_TAG_BYTES:
            raise XmlError(f"one XML tag is over {report.XML_TAG_BYTES >> 20} MB")
        if final or len(self._ready) >= unfinished:
            self._parse(final)

    def _parse(self, final: bool) -> None:
        data, self._ready = bytes(self._ready), bytearray()
        self._parsed += len(data)
        try:
            self._parser.Parse(data, final)
        except expat.ExpatError as error:
            line = error.lineno + self._lines_skipped
            if error.code in _CUT_OFF:
                raise XmlError(f"the XML is cut off at line {line}") from None
            raise XmlError(f"bad XML at line {line}: {expat.ErrorString(error.code)}") from None


def _declared_encoding(head: bytes) -> str:
    declared = _DECLARED.match(head)
    try:
        name = codecs.lookup(declared[1].decode()).name if declared else ""
    except LookupError:
        name = ""
    # A file that was converted often keeps its old declaration, such as UTF-16.
    return name if _DECODABLE.fullmatch(name) else "utf-8"


def _safe_cut(text: str) -> int:
    """A place near the end that is inside no timestamp, colour code or character reference."""
    start = max(len(text) - _HELD_BACK, 0)
    for mark in "\n>&":
        if (place := text.rfind(mark, start)) >= 0:
            return place + (mark == "\n")
    return len(text)


def _repair(text: str) -> str:
    if "#" in text:
        text = _REFERENCE.sub(_legal_reference, _ESCAPE_REFERENCE.sub("\x1b", text))
    return _FORBIDDEN.sub("", clean(text))


def _legal_reference(reference: re.Match[str]) -> str:
    code = int(reference[1], 16) if reference[1] else int(reference[2])
    legal = code in (9, 10) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE
    return reference[0] if legal or 0x10000 <= code <= 0x10FFFF else ""


def _refuse_declarations(_name: str, _system: str | None, _public: str | None, inner: bool) -> None:
    if inner:
        raise XmlError("its DOCTYPE declares entities or defaults, which rigci does not expand")
