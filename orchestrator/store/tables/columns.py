"""Column types that behave the same on SQLite and PostgreSQL."""

import hashlib
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache, lru_cache
from typing import Any, get_origin

from pydantic import TypeAdapter
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    bindparam,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import SchemaItem
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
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


_LONGEST_KEPT = 8000


class Json(TypeDecorator[Any]):
    """A record, or a collection of them, as JSON text."""

    impl = Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape
        # A job's spec is read at each step of its way. Rows may share what cannot be changed.
        size = 0 if get_origin(shape) in (dict, list) else 256
        self._recent = lru_cache(size)(self._parse)

    def _parse(self, value: str) -> Any:
        return _adapter(self.shape).validate_json(value)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else _adapter(self.shape).dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        if value is None:
            return None
        return self._recent(value) if len(value) <= _LONGEST_KEPT else self._parse(value)


class _Among(FunctionElement[bool]):
    inherit_cache = True


@compiles(_Among)
def _write_among(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, words = (compiler.process(one, **options) for one in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each({words}))"
    return f"{column} = ANY(ARRAY(SELECT json_array_elements_text(CAST({words} AS json))))"


class _Listed(FunctionElement[str]):
    inherit_cache = True


@compiles(_Listed)
def _write_listed(element: _Listed, compiler: SQLCompiler, **options: Any) -> str:
    column, pairs = (compiler.process(one, **options) for one in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"(SELECT value FROM json_each({pairs}) WHERE key = {column})"
    return f"((SELECT CAST({pairs} AS jsonb)) ->> {column})"


def listed(column: ColumnElement[str], parameter: str) -> ColumnElement[str]:
    """The text that a dict has for the row, so that one statement gives each row its own."""
    return _Listed(column, bindparam(parameter, type_=Json(dict[str, str])))


def among(column: ColumnElement[str], parameter: str) -> ColumnElement[bool]:
    """As `in_`, for a list of words. It is one statement for any number, and so is planned once."""
    return _Among(column, bindparam(parameter, type_=Json(list[str])))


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
