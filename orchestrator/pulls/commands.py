"""Finding `@rigci` commands in a comment, and who may give them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from markdown_it import MarkdownIt
from markdown_it.token import Token

from rigci.flows.errors import InputError

OWN_MARKER = "<!-- rigci:"
MOST_COMMANDS = 10
HELP = """\
| Command | What it does | Who may |
| --- | --- | --- |
| `@rigci approve SHA` | lets this commit of a fork run | maintainers |
| `@rigci rerun` | runs the finished flows again | maintainers, the author |
| `@rigci rerun failed` | runs again only the jobs that did not pass | maintainers, the author |
| `@rigci run FLOW` | runs a flow, whatever its filters | maintainers |
| `@rigci cancel` | cancels the unfinished runs | maintainers, the author |
| `@rigci label "NAME"` | adds a label | maintainers; the author, if a merge check asks for it |
| `@rigci waive SHA` | accepts what this commit leaves out or untested | maintainers |
| `@rigci help` | shows this table | anyone |

A maintainer is anyone with write permission. Start a line with the command."""

_MARKDOWN = MarkdownIt("commonmark").disable(["emphasis", "escape", "entity"])
_LINE = re.compile(r"@rigci[:,]?(?:\s+(\S+)(.*))?", re.IGNORECASE)
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)\b", re.IGNORECASE)
_SHORTEST_SHA = 7


class Verb(StrEnum):
    APPROVE = "approve"
    RERUN = "rerun"
    RUN = "run"
    CANCEL = "cancel"
    LABEL = "label"
    WAIVE = "waive"
    HELP = "help"


@dataclass(frozen=True)
class Command:
    verb: str
    argument: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.argument}".strip()


def find_commands(body: str) -> list[Command]:
    """Lines that start with `@rigci`, outside quotations, code and rigci's own comments."""
    if "@rigci" not in body.lower() or body.startswith(OWN_MARKER):
        return []
    found = (_LINE.fullmatch(line.strip()) for line in _own_lines(body))
    commands = [
        Command((match[1] or Verb.HELP).lower(), (match[2] or "").strip().strip("\"'“”`"))
        for match in found
        if match
    ]
    return list(dict.fromkeys(commands))[:MOST_COMMANDS]


def _own_lines(body: str) -> Iterator[str]:
    open_tags = 0
    for block in _MARKDOWN.parse(body):
        if block.type == "html_block":
            open_tags = _count_tags(open_tags, block)
        # Deeper levels are in quotations and lists.
        if block.type != "inline" or block.level != 1:
            continue
        text = ""
        for token in block.children or ():
            if token.type == "html_inline":
                open_tags = _count_tags(open_tags, token)
            if token.type in ("softbreak", "hardbreak"):
                text += "\n"
            elif token.type == "text" and not open_tags:
                text += token.content
            elif token.type == "code_inline":
                text += f"`{token.content}`"
        yield from text.split("\n")


def _count_tags(open_tags: int, html: Token) -> int:
    for slash in _QUOTING_TAG.findall(html.content):
        open_tags = max(0, open_tags + (-1 if slash else 1))
    return open_tags


def check_usage(command: Command) -> Verb:
    if command.verb not in list(Verb):
        raise InputError(f"there is no such command; the commands are {', '.join(Verb)}")
    verb = Verb(command.verb)
    if verb in (Verb.RUN, Verb.LABEL) and not command.argument:
        raise InputError(f"name the {'flow' if verb is Verb.RUN else 'label'}")
    if verb is Verb.RERUN and command.argument.lower() not in ("", "failed"):
        raise InputError('write either "rerun" or "rerun failed"')
    if verb is Verb.CANCEL and command.argument:
        raise InputError('write "cancel" alone; it cancels every unfinished run')
    return verb


def is_open_to_author(command: Command, label_prefixes: Sequence[str]) -> bool:
    """Other labels may start flows or release a change, so they are for maintainers."""
    if command.verb == Verb.LABEL:
        return has_prefix(command.argument, label_prefixes)
    return command.verb in (Verb.RERUN, Verb.CANCEL)


def has_prefix(label: str, prefixes: Sequence[str]) -> bool:
    return any(label.casefold().startswith(prefix.casefold()) for prefix in prefixes)


def check_names_head(sha: str, head: str, earlier_heads: Sequence[str]) -> None:
    """`earlier_heads` were seen before this comment was.

    An author can make two commits that start alike, and swap them after the review. So a short
    hash counts only if the head was known beforehand, and no other head has started that way.
    """
    sha = sha.lower().rpartition("/")[2]
    if len(sha) < _SHORTEST_SHA:
        raise InputError(f"name the commit that you have read; the head is now {head}")
    if not head.startswith(sha):
        raise InputError(f"that is not the head; the head is now {head}")
    if sha != head and {known for known in earlier_heads if known.startswith(sha)} != {head}:
        raise InputError("the head has moved lately; give all of the hash that you have read")
