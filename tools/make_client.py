"""Write python/yatbox/verbs.py, the client's methods and types, from the OpenAPI description that bin/yatbox serves."""

import json
import keyword
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any
from urllib.request import urlopen

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / "python" / "yatbox" / "verbs.py"
# These answer with arrays, so the client has methods of its own for them.
OWN_METHODS = ("run", "record")
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
HEADER = '''"""A method for each verb, and the types of their fields. `make client` writes this file."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict, Unpack

from yatbox.connection import Array, Connection
'''
VERBS = '''
class Verbs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def call(self, verb: str, /, **fields: object) -> Any:  # noqa: ANN401
        """Ask for any verb that answers in JSON, such as one that is newer than this client."""
        return json.loads(self._connection.ask(verb, fields))
'''

Schema = dict[str, Any]


def described() -> Schema:
    command = [str(ROOT / "bin" / "yatbox"), "serve", "--script", "--port", "0", "--backend", "go", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout
        with urlopen(json.loads(server.stdout.readline())["url"].replace("/?", "/openapi.json?")) as answer:
            return dict(json.load(answer))


class Types:
    """Turns schemas into types. What is only ever sent may be any sequence or array, and a result has lists."""

    def __init__(self, schemas: dict[str, Schema]) -> None:
        self.schemas = schemas
        self.definitions: dict[str, str] = {}

    def of(self, schema: Schema, sent: bool) -> str:
        kinds = schema.get("type")
        if "$ref" in schema:
            name = str(schema["$ref"]).rpartition("/")[2]
            return self.define(name, self.schemas[name], sent)
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            return " | ".join(self.of(choice, sent) for choice in choices)
        if isinstance(kinds, list):
            return " | ".join(self.of(schema | {"type": kind}, sent) for kind in kinds)
        if kinds == "string" and "enum" in schema:
            return f"Literal[{', '.join(map(json.dumps, schema['enum']))}]"
        if kinds == "array":
            item = self.of(schema["items"], sent)
            numeric = item in ("int", "float") or item.endswith("Array")
            return f"Sequence[{item}]{' | Array' * numeric}" if sent else f"list[{item}]"
        if kinds == "object":
            values = schema.get("additionalProperties")
            return f"{'Mapping' if sent else 'dict'}[str, {self.of(values, sent) if values else 'Any'}]"
        return SCALARS.get(str(kinds), "Any")

    def define(self, name: str, schema: Schema, sent: bool) -> str:
        if name in self.definitions:
            return name
        self.definitions[name] = ""  # A type may refer to itself.
        fields = {}
        for field, inner in schema.get("properties", {}).items():
            kind = self.of(inner, sent)
            fields[field] = f"Required[{kind}]" if field in (schema.get("required") or []) else kind
        if any(map(keyword.iskeyword, fields)):
            self.definitions[name] = f"{name} = TypedDict({name!r}, {fields!r}, total=False)"
        else:
            lines = [f"    {field}: {kind}" for field, kind in fields.items()] or ["    pass"]
            self.definitions[name] = "\n".join([f"class {name}(TypedDict, total=False):", *lines])
        return name


def json_schema(message: Schema) -> Schema | None:
    schema: Schema | None = message["content"].get("application/json", {}).get("schema")
    return schema


def docstring(operation: Schema, fields: dict[str, Schema]) -> str:
    lines = [operation["summary"], ""]
    for name, field in fields.items():
        if "description" in field and name not in ("changes", "steer"):  # Every verb has those.
            lines += textwrap.wrap(f"{name}: {field['description']}", 110, subsequent_indent="    ")
    text = "\n".join(lines).replace("\\", "\\\\").strip()
    return textwrap.indent(f'"""{text}\n"""', " " * 8)


def source(api: Schema) -> str:
    types = Types(api["components"]["schemas"])
    operations = {path["post"]["operationId"]: path["post"] for path in api["paths"].values()}
    results = {verb: json_schema(operation["responses"]["200"]) for verb, operation in operations.items()}
    returned = {verb: types.of(result, sent=False) for verb, result in results.items() if result}
    methods = []
    for verb, operation in operations.items():
        request = json_schema(operation["requestBody"]) or {}
        request["properties"].pop("stream", None)  # A method returns one whole result.
        fields = types.define(f"{verb.title()}Request", request, sent=True)
        if verb in OWN_METHODS:
            continue
        body = f"return self._connection.ask({verb!r}, fields)"
        if verb in returned:
            body = f"result: {returned[verb]} = self.call({verb!r}, **fields)\n        return result"
        signature = f"    def {verb}(self, **fields: Unpack[{fields}]) -> {returned.get(verb, 'bytes')}:"
        methods.append(f"{signature}\n{docstring(operation, request['properties'])}\n        {body}")
    parts = [HEADER, *(types.definitions[name] for name in sorted(types.definitions)), VERBS, *methods]
    formatter = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(TARGET)]
    return subprocess.run(formatter, input="\n\n".join(parts), stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    TARGET.write_text(source(described()))
