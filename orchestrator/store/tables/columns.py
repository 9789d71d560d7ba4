"""Column types that behave the same on SQLite and PostgreSQL."""

import hashlib
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)
from sqlalchemy.schema import SchemaItem
from sqlalchemy.types import TypeEngine

metadata = MetaData()

Id = BigInteger().with_variant(Integer, "sqlite")


class Time(TypeDecorator[datetime]):
    """An aware datetime, kept as seconds since the epoch."""

    impl = Double
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> float | None:
        return None if value is None else value.timestamp()

    def process_result_value(self, value: float | None, dialect: Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


class Words(TypeDecorator[str]):
    """Any text. NUL, which PostgreSQL refuses, and lone surrogates, which both do, are replaced."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None:
            return None
        value = value.replace("\0", "\ufffd")
        return value if value.isascii() else value.encode(errors="replace").decode()


class Choice(TypeDecorator[StrEnum]):
    """A member of an enum, kept as its value so that adding one needs no migration."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: type[StrEnum]) -> None:
        super().__init__()
        self.kind = kind

    def process_bind_param(self, value: StrEnum | None, dialect: Dialect) -> str | None:
        return None if value is None else self.kind(value).value

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.kind(value)


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


class Json(TypeDecorator[Any]):
    """A record, or a collection of them, as JSON text."""

    impl = Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else _adapter(self.shape).dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else _adapter(self.shape).validate_json(value)


Kind = TypeEngine[Any] | type[TypeEngine[Any]]


def required(name: str, kind: Kind, default: object = None) -> Column[Any]:
    return Column(name, kind, nullable=False, default=default)


def optional(name: str, kind: Kind) -> Column[Any]:
    return Column(name, kind)


def key(name: str, kind: Kind) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def owner(name: str, table: str, *, primary_key: bool = False) -> Column[Any]:
    """The row that this one belongs to, and is deleted with."""
    target = ForeignKey(f"{table}.id", ondelete="CASCADE")
    return Column(name, Id, target, nullable=False, primary_key=primary_key)


def numbered(name: str, *items: SchemaItem) -> Table:
    """A table whose ids are never used twice, since files and links are named after them."""
    return Table(
        name, metadata, Column("id", Id, primary_key=True), *items, sqlite_autoincrement=True
    )


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    """SQLite uses it only for a query that has the same words: `.where(text(where))`.

    Its migration needs `postgresql_where` too. Here that would only import the dialect.
    """
    return Index(name, *columns, unique=unique, sqlite_where=text(where))


def hash_key(words: str) -> int:
    """A 64-bit stand-in for text that may be too long to index."""
    digest = hashlib.blake2b(words.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
