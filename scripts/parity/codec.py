"""Encodes and decodes any version of any message, by the schemas inside Kafka's own client jar.

A message is a dict with the schema's field names in snake case. A field that is left out takes its default,
and one that the version lacks is dropped, so that one dict serves every version. `UNKNOWN_TAGS` adds tagged
fields.
"""

import functools
import io
import json
import re
import struct
import uuid
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import KAFKA_VERSION, kafka_classpath

Message = dict[str, Any]

UNKNOWN_TAGS = "unknown_tags"
NO_ID = uuid.UUID(int=0)
NUMBERS = {"bool": "?", "int8": "b", "int16": "h", "uint16": "H", "int32": "i", "int64": "q", "float64": "d"}
BLOBS = {"string": "h", "bytes": "i", "records": "i"}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


class Reader(io.BytesIO):
    def take(self, count: int) -> bytes:
        taken = self.read(count)
        if len(taken) != count:
            raise EOFError(f"{count} bytes are wanted, and {len(taken)} left")
        return taken

    def number(self, code: str) -> Any:
        return struct.unpack(f">{code}", self.take(struct.calcsize(f">{code}")))[0]

    def varint(self) -> int:
        byte = self.take(1)[0]
        return byte if byte < 0x80 else byte & 0x7F | self.varint() << 7


def _versions(text: str) -> range:
    if text == "none":
        return range(0)
    first, _, last = text.rstrip("+").partition("-")
    return range(int(first), 1 << 15 if text.endswith("+") else int(last or first) + 1)


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    versions: range
    nullable: range
    tag: int | None
    default: str | None
    fields: tuple["Field", ...]

    @classmethod
    def parse(cls, spec: Message, common: dict[str, list[Message]]) -> "Field":
        inner = spec.get("fields") or common.get(spec["type"].removeprefix("[]"), [])
        return cls(
            name=re.sub(r"(?<=[a-z])(?=[A-Z0-9])", "_", spec["name"]).lower(),
            type=spec["type"],
            versions=_versions(spec["versions"]),
            nullable=_versions(spec.get("nullableVersions", "none")),
            tag=int(spec["tag"]) if "tag" in spec else None,
            default=str(spec["default"]) if "default" in spec else None,
            fields=tuple(cls.parse(field, common) for field in inner),
        )


@dataclass(frozen=True)
class Format:
    """One version of one message."""

    fields: tuple[Field, ...]
    version: int
    flexible: bool

    def encode(self, message: Message) -> bytes:
        return self._write_struct(self.fields, message)

    def decode(self, reader: Reader) -> Message:
        return self._read_struct(self.fields, reader)

    def _present(self, fields: tuple[Field, ...]) -> list[Field]:
        return [field for field in fields if self.version in field.versions]

    def _default(self, field: Field) -> Any:
        if field.default == "null":
            return None
        if field.type.startswith("[]"):
            return []
        if field.fields:
            return {inner.name: self._default(inner) for inner in self._present(field.fields)}
        if field.type == "bool":
            return (field.default or "").lower() == "true"
        if field.type in NUMBERS:
            return int(field.default or "0", 0)
        return {"string": field.default or "", "uuid": NO_ID}.get(field.type, b"")

    def _write_struct(self, fields: tuple[Field, ...], message: Message) -> bytes:
        if misspelt := message.keys() - {field.name for field in fields} - {UNKNOWN_TAGS}:
            raise KeyError(f"no such field: {misspelt}")
        out, tagged = [], dict(message.get(UNKNOWN_TAGS, {}))
        for field in self._present(fields):
            if field.tag is None:
                out.append(self._write(field, field.type, message.get(field.name, self._default(field))))
            elif field.name in message:
                tagged[field.tag] = self._write(field, field.type, message[field.name])
        if self.flexible:
            out.append(varint(len(tagged)))
            out += [varint(tag) + varint(len(data)) + data for tag, data in sorted(tagged.items())]
        return b"".join(out)

    def _write(self, field: Field, kind: str, value: Any) -> bytes:
        if kind.startswith("[]"):
            items = (self._write(field, kind[2:], item) for item in value or [])
            return self._write_length(value, "i") + b"".join(items)
        if kind in NUMBERS:
            return struct.pack(f">{NUMBERS[kind]}", value)
        if kind in BLOBS:
            data = value.encode() if isinstance(value, str) else value
            return self._write_length(data, BLOBS[kind]) + (data or b"")
        if kind == "uuid":
            return bytes(value.bytes)
        if kind == field.type and self.version in field.nullable:
            return b"\xff" if value is None else b"\x01" + self._write_struct(field.fields, value)
        return self._write_struct(field.fields, value)

    def _write_length(self, value: Any, code: str) -> bytes:
        length = -1 if value is None else len(value)
        return varint(length + 1) if self.flexible else struct.pack(f">{code}", length)

    def _read_struct(self, fields: tuple[Field, ...], reader: Reader) -> Message:
        present = self._present(fields)
        message = {
            field.name: self._read(field, field.type, reader) if field.tag is None else self._default(field)
            for field in present
        }
        for _ in range(reader.varint() if self.flexible else 0):
            tag, data = reader.varint(), reader.take(reader.varint())
            if field := next((field for field in present if field.tag == tag), None):
                message[field.name] = self._read(field, field.type, Reader(data))
            else:
                message.setdefault(UNKNOWN_TAGS, {})[tag] = data
        return message

    def _read(self, field: Field, kind: str, reader: Reader) -> Any:
        nullable = kind == field.type and self.version in field.nullable
        if kind in NUMBERS:
            return reader.number(NUMBERS[kind])
        if kind == "uuid":
            return uuid.UUID(bytes=reader.take(16))
        if kind not in BLOBS and not kind.startswith("[]"):
            return None if nullable and reader.number("b") < 0 else self._read_struct(field.fields, reader)
        length = reader.varint() - 1 if self.flexible else reader.number(BLOBS.get(kind, "i"))
        if length < 0:
            if not nullable:
                raise ValueError(f"{field.name} may not be null in version {self.version}")
            return None
        if kind in BLOBS:
            return reader.take(length).decode() if kind == "string" else reader.take(length)
        return [self._read(field, kind[2:], reader) for _ in range(length)]


@functools.cache
def _schemas() -> dict[str, Message]:
    with zipfile.ZipFile(Path(kafka_classpath()).with_name(f"kafka-clients-{KAFKA_VERSION}.jar")) as jar:
        paths = [path for path in jar.namelist() if re.fullmatch(r"common/message/\w+\.json", path)]
        schemas = [json.loads(re.sub(r"(?m)^\s*//.*$", "", jar.read(path).decode())) for path in paths]
    return {schema["name"]: schema for schema in schemas}


@functools.cache
def message_format(name: str, version: int) -> Format:
    """`name` is that of a schema, such as "FetchRequest"."""
    schema = _schemas()[name]
    common = {each["name"]: each["fields"] for each in schema.get("commonStructs", [])}
    fields = tuple(Field.parse(field, common) for field in schema["fields"])
    return Format(fields, version, version in _versions(schema["flexibleVersions"]))


def api_key(api: str) -> int:
    return int(_schemas()[f"{api}Request"]["apiKey"])


def api_name(key: int) -> str:
    requests = (schema for schema in _schemas().values() if schema["type"] == "request")
    return next(str(schema["name"]).removesuffix("Request") for schema in requests if schema["apiKey"] == key)
