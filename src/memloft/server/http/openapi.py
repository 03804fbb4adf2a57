"""The OpenAPI document, derived from the routes' declarations."""

import inspect
import re
from typing import Any

import msgspec

from memloft import __version__
from memloft.server.http.routing import ErrorReply, Route

_PATH_FIELD = re.compile(r"\{(\w+)(?::path)?\}")


def build_document(routes: list[Route]) -> dict[str, Any]:
    types = list(
        {ErrorReply: None} | {t: None for r in routes for t in (r.query_type, r.body_type, r.response_type) if t}
    )
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas_by_type = dict(zip(types, schemas, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        operation = _build_operation(route, schemas_by_type, components)
        paths.setdefault(_PATH_FIELD.sub(r"{\1}", route.path), {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "memloft", "version": __version__},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
    }


def _build_operation(route: Route, schemas_by_type: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    def build_content(declared_type: Any) -> dict[str, Any]:
        if declared_type is bytes:
            return {"content": {"text/plain": {"schema": {"type": "string"}}}}
        return {"content": {"application/json": {"schema": schemas_by_type[declared_type]}}}

    def resolve_schema(declared_type: Any) -> Any:
        schema = schemas_by_type[declared_type]
        return components[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    parameters = [_build_parameter(name, "path", {"type": "string"}, True) for name in _PATH_FIELD.findall(route.path)]
    if route.query_type:
        query = resolve_schema(route.query_type)
        for name, schema in query["properties"].items():
            parameters.append(_build_parameter(name, "query", schema, name in query["required"]))
    if route.idempotency != "ignored":
        key = {"type": "string", "minLength": 1, "maxLength": 256}
        parameters.append(_build_parameter("Idempotency-Key", "header", key, route.idempotency == "required"))
    operation: dict[str, Any] = {
        "operationId": f"{route.api.name}_{route.handler.__name__}",
        "summary": route.handler.__name__.replace("_", " ").capitalize(),
        "description": inspect.getdoc(route.handler) or "",
        "tags": [route.api.name],
        "security": [{"bearer": []}] if route.permission else [],
        "parameters": parameters,
        "responses": {
            str(route.status): {"description": "Success", **build_content(route.response_type)},
            "default": {"description": "An error", **build_content(ErrorReply)},
        },
    }
    if route.body_type:
        operation["requestBody"] = {
            "required": bool(resolve_schema(route.body_type).get("required")),
            **build_content(route.body_type),
        }
    return operation


def _build_parameter(name: str, location: str, schema: Any, required: bool) -> dict[str, Any]:
    return {"name": name, "in": location, "required": required, "schema": schema}
