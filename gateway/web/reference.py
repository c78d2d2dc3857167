"""The API's description, as OpenAPI and as a page that needs no script from elsewhere."""

import asyncio
import json
import shlex
from collections import defaultdict
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse

from gateway.team.loading import Team
from gateway.team.settings import ProcessSettings
from gateway.web.dependencies import TheTeam
from gateway.web.rendering import page

router = APIRouter()

_OPEN = ("/healthz", "/readyz")
_ERROR = {
    "type": "object",
    "required": ["detail"],
    "properties": {
        "detail": {"type": "string", "description": "One sentence that names the cause."}
    },
}
_PLACEHOLDERS = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


async def _specification(api: FastAPI) -> dict[str, Any]:
    specification = await asyncio.to_thread(api.openapi)  # slow the first time, and then kept
    specification["security"] = [{"token": []}]
    specification["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    specification["components"]["schemas"]["Error"] = _ERROR
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for path, methods in specification["paths"].items():
        for operation in methods.values() if path.startswith("/api/") else ():
            operation["responses"].get("4XX", {})["content"] = error
    for path in _OPEN:
        specification["paths"][path]["get"]["security"] = []
    return specification


def _type_of(schema: dict[str, Any]) -> str:
    if reference := schema.get("$ref"):
        return str(reference.rpartition("/")[2])
    if options := schema.get("anyOf"):
        return " | ".join(map(_type_of, options))
    if "enum" in schema:
        return " | ".join(f'"{value}"' for value in schema["enum"])
    if schema.get("type") == "array":
        return f"{_type_of(schema.get('items', {}))}[]"
    return str(schema.get("type", "any"))


def _address(request: Request, team: Team) -> str:
    """As the reader reaches the gateway."""
    return (ProcessSettings.of(team.folder).public_url or str(request.base_url)).rstrip("/")


def _sample(name: str, schema: dict[str, Any], schemas: dict[str, Any]) -> Any:
    """A value of this shape: the fields that are required, or else the first."""
    if reference := schema.get("$ref"):
        return _sample(name, schemas[reference.rpartition("/")[2]], schemas)
    if options := schema.get("anyOf"):
        return _sample(name, options[0], schemas)
    if given := schema.get("examples") or schema.get("enum"):
        return given[0]
    if fields := schema.get("properties"):
        shown = schema.get("required") or [*fields][:1]
        return {
            each: fields[each].get("default") or _sample(each, fields[each], schemas)
            for each in shown
        }
    if schema.get("type") == "array" and "items" in schema:
        return [_sample(name, schema["items"], schemas)]
    return _PLACEHOLDERS.get(schema.get("type", ""), name.upper())


def example(method: str, url: str, operation: dict[str, Any], schemas: dict[str, Any]) -> str:
    """A curl command, with what the reader must fill in written in capitals."""
    query = []
    for each in operation.get("parameters", ()):
        name = each["name"]
        url = url.replace(f"{{{name}}}", name.upper())
        if each["in"] == "query" and each.get("required"):
            query.append(f"{name}={name.upper()}")
    url += f"?{'&'.join(query)}" if query else ""
    lines = [f"curl {'' if method == 'GET' else f'-X {method} '}{shlex.quote(url)}"]
    if operation.get("security") != []:
        lines.append('-H "Authorization: Bearer $CREWGATE_TOKEN"')
    for kind, content in operation.get("requestBody", {}).get("content", {}).items():
        if kind == "application/json":
            body = json.dumps(_sample("body", content.get("schema", {}), schemas))
            lines.append(f"--json {shlex.quote(body)}")
        else:
            lines.append("--data-binary @FILE")
    return " \\\n  ".join(lines)


@router.get("/openapi.json")
@router.get("/api/v1/openapi.json")
async def openapi(request: Request, team: TheTeam) -> Response:
    return JSONResponse(
        await _specification(request.app.state.api)
        | {"servers": [{"url": _address(request, team)}]}
    )


@router.get("/docs")
async def reference_page(request: Request, team: TheTeam) -> Response:
    specification = await _specification(request.app.state.api)
    groups = defaultdict(list)
    for path, methods in specification["paths"].items():
        for method, operation in methods.items():
            groups[operation.get("tags", ["other"])[0]].append((method.upper(), path, operation))
    schemas = specification["components"]["schemas"]
    return await page(
        request,
        "reference",
        groups=groups,
        schemas=schemas,
        type_of=_type_of,
        example=example,
        address=_address(request, team),
    )
