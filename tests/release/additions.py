"""Comparisons that allow only additions. Each yields what a program of the release would lose."""

import re

_AT_LEAST = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_AT_MOST = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def in_values(old, new, path="$", reworded=()):
    """Objects may gain keys. Under a `reworded` key, any text may stand for any other."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{path}.{key} is gone"
            elif not (key in reworded and value and new[key] and isinstance(new[key], str)):
                yield from in_values(value, new[key], f"{path}.{key}", reworded)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from in_values(*pair, f"{path}[{index}]", reworded)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield f"{path} was {old!r} and is {new!r}"


def in_outputs(old, new):
    for command, paths in old.items():
        for path, types in paths.items():
            now = new.get(command, {}).get(path)
            if now is None:
                yield f"{command}: {path} is gone"
            elif types and not set(now) <= set(types):
                yield f"{command}: {path} was {types} and is {now}"


def in_help(old, new):
    for command, was in old.items():
        if command not in new:
            yield f"{command} is gone"
            continue
        # An argument is known by its place.
        before, after = (
            {f"argument {n}": one for n, one in enumerate(about["arguments"], 1)} | about["flags"]
            for about in (was, new[command])
        )
        for name, then in before.items():
            path, now = f"{command} {name}", after.get(name)
            if now is None:
                yield f"{path} is gone"
                continue
            yield from _narrowed(then, now, path)
            if then.get("takes a value") != now.get("takes a value"):
                yield f"{path} has changed whether it takes a value"
            if then.get("many") and not now["many"]:
                yield f"{path} no longer repeats"
            if "default" in then and then["default"] != now.get("default"):
                yield f"{path} no longer defaults to {then['default']}"
        for name, now in after.items():
            if now.get("needed") and not before.get(name, {}).get("needed"):
                yield f"{command} {name} is now required"


def in_client(old, new):
    for name, was in old.items():
        if name not in new or was.keys() != new[name].keys():
            yield f"{name} is gone"
            continue
        for base in set(was.get("bases", ())) - set(new[name].get("bases", ())):
            yield f"{name} is no longer a kind of {base}"
        yield from _in_signature(was.get("parameters", []), new[name].get("parameters", []), name)


def _in_signature(old, new, function):
    before, after = ({one["name"]: one for one in some} for some in (old, new))
    for place, (name, then) in enumerate(before.items()):
        path, now = f"{function}({name})", after.get(name)
        if now is None:
            yield f"{path} is gone"
        elif now["kind"] not in (then["kind"], "POSITIONAL_OR_KEYWORD"):
            yield f"{path} is now {now['kind']}"
        elif then["kind"] in _BY_POSITION and new.index(now) != place:
            yield f"{path} has moved"
        elif then["default"] not in (None, now["default"]):
            yield f"{path} no longer defaults to {then['default']}"
    for name, now in after.items():
        if name not in before and now["default"] is None and not now["kind"].startswith("VAR_"):
            yield f"{function}({name}) is now required"


def in_schema(old, new):
    return _Schemas(old, new, answers=False).compare(old, new, "$")


def in_openapi(old, new):
    sent, answered = (_Schemas(old, new, answers=answers) for answers in (False, True))
    for route, methods in old["paths"].items():
        for method, was in methods.items():
            path, now = f"{method.upper()} {route}", new["paths"].get(route, {}).get(method)
            if now is None:
                yield f"{path} is gone"
                continue
            yield from sent.compare(_request(was), _request(now), path)
            yield from answered.compare(_responses(was), _responses(now), path)


def _request(operation):
    parts = {f"{one['in']} {one['name']}": one for one in operation.get("parameters", ())}
    body = operation.get("requestBody", {})
    parts |= {f"body {kind}": body | one for kind, one in body.get("content", {}).items()}
    return {
        "type": "object",
        "properties": {name: part["schema"] for name, part in parts.items()},
        "required": [name for name, part in parts.items() if part.get("required")],
    }


def _responses(operation):
    answers = {
        f"{status} {kind}": content.get("schema", {})
        for status, response in operation["responses"].items()
        for kind, content in response.get("content", {"": {}}).items()
    }
    return {"type": "object", "properties": answers}


def _narrowed(old, new, path):
    """What `old` takes and `new` refuses, by their choices and bounds."""
    if "enum" in new:
        for value in old.get("enum", ["any other value"]):
            if value not in new["enum"]:
                yield f"{path} has lost {value!r}"
    if "pattern" in new and "pattern" not in old:
        for value in old.get("enum", ["any other value"]):
            if not re.search(new["pattern"], value):
                yield f"{path} has lost {value!r}"
    for key in (*_AT_LEAST, *_AT_MOST):
        looser = min if key in _AT_LEAST else max
        if key in new and (key not in old or looser(old[key], new[key]) != new[key]):
            yield f"{path} has a tighter {key}"


class _Schemas:
    """Compares the JSON Schemas of two documents by structure, whatever their parts are named.

    What a program sends may be of more kinds than before. What it is answered may only gain keys
    and enum values. Two patterns are not compared, since a different one need not be narrower.
    """

    def __init__(self, old, new, *, answers):
        self._old, self._new, self._answers = old, new, answers

    def compare(self, old, new, path, within=()):
        if (old, new) in within:
            return
        within = (*within, (old, new))
        if "default" in old and old["default"] is not None and not self._answers:
            yield from in_values(old["default"], new.get("default"), f"the default of {path}")
        before, after = _forms(old, self._old), _forms(new, self._new)
        if self._answers:
            for kind in {form["type"] for form in after} - {form["type"] for form in before}:
                yield f"{path} may now be {kind}"
        for then in before:
            kinds = (then["type"], "number" if then["type"] == "integer" else None)
            ways = [list(self._form(then, f, path, within)) for f in after if f["type"] in kinds]
            if ways:
                yield from min(ways, key=len)
            elif not (self._answers and then["type"] == "null"):
                yield f"{path} can no longer be {then['type']}"

    def _form(self, old, new, path, within):
        if not self._answers:
            yield from _narrowed(old, new, path)
        elif "enum" in old and "enum" in new:
            yield from _narrowed(old, {"enum": new["enum"]}, path)
        if old["type"] == "object":
            yield from self._keys(old, new, path, within)
        if old["type"] == "array" and ("items" in old or "items" in new):
            yield from self.compare(old.get("items", {}), new.get("items", {}), f"{path}[]", within)

    def _keys(self, old, new, path, within):
        for key, schema in old.get("properties", {}).items():
            if key in new.get("properties", {}):
                yield from self.compare(schema, new["properties"][key], f"{path}.{key}", within)
            else:
                yield f"{path}.{key} is gone"
        yield from _narrowed(old.get("propertyNames", {}), new.get("propertyNames", {}), path)
        before, after = (set(form.get("required", ())) for form in (old, new))
        for key in before - after if self._answers else after - before:
            yield f"{path}.{key} is now {'optional' if self._answers else 'required'}"
        then, now = _other_keys(old), _other_keys(new)
        if then is not False and now is False:
            yield f"{path} takes no other keys"
        elif then is not False and (then or now):
            yield from self.compare(then, now, f"{path}.*", within)


def _other_keys(form):
    """The schema of the values that `properties` does not name; False if there may be none."""
    if patterns := form.get("patternProperties"):
        return {"anyOf": list(patterns.values())}
    others = form.get("additionalProperties", {})
    return {} if others is True else others


def _forms(schema, document):
    """The alternatives that a schema allows, each of one type and without references."""
    own = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf")}
    choices = schema.get("anyOf") or schema.get("oneOf")
    if "$ref" in schema:
        target = document
        for name in schema["$ref"].split("/")[1:]:
            target = target[name]
        return _forms(target | own, document)
    if choices:
        return [form for choice in choices for form in _forms(own | choice, document)]
    if "const" in own:
        own["enum"] = [own["const"]]
    only_words = "enum" in own and all(isinstance(value, str) for value in own["enum"])
    kinds = own.get("type", "string" if only_words else _TYPES)
    return [own | {"type": kind} for kind in ([kinds] if isinstance(kinds, str) else kinds)]
