"""Reduces a JSON schema to what every provider accepts: no references, no nullable unions, no extras."""

from typing import Any

Schema = dict[str, Any]


def resolved(schema: Schema, definitions: Schema) -> tuple[Schema, str | None]:
    """The schema behind a reference or a nullable union, and the name of its definition if it has one."""
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf", "oneOf")}
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return resolved(definitions[name] | rest, definitions)[0], name
    options = [option for key in ("anyOf", "oneOf") for option in schema.get(key, ()) if option.get("type") != "null"]
    if len(options) == 1:
        return resolved(options[0] | rest, definitions)
    return rest | ({"anyOf": options} if options else {}), None


def flatten(schema: Schema, definitions: Schema, parents: tuple[str, ...] = ()) -> Schema:
    schema, name = resolved(schema, definitions)
    if name in parents:  # A type that holds itself can't be written out to its end.
        kind = {"type": "object"} if schema.get("type") == "object" else {}
        return kind | {"description": f"Another {name}, in the same form as the one that holds it."}
    parents += (name,) if name else ()
    flat: Schema = {key: schema[key] for key in ("type", "description", "enum", "required") if key in schema}
    if "const" in schema:
        flat["enum"] = [schema["const"]]
    if "anyOf" in schema:
        flat["anyOf"] = [flatten(option, definitions, parents) for option in schema["anyOf"]]
    if schema.get("type") == "array":
        items = schema.get("items", {"anyOf": schema.get("prefixItems", ())})
        flat["items"] = flatten(items, definitions, parents)
    if "properties" in schema:
        flat["properties"] = {key: flatten(inner, definitions, parents) for key, inner in schema["properties"].items()}
    return flat
