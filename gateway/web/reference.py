"""The API's description, as OpenAPI and as a page that needs no script from elsewhere."""

import asyncio
from collections import defaultdict
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse

from gateway.web.rendering import page

router = APIRouter()

_OPEN = ("/healthz", "/readyz")


async def _specification(api: FastAPI) -> dict[str, Any]:
    specification = await asyncio.to_thread(api.openapi)  # slow the first time, and then kept
    specification["security"] = [{"token": []}]
    specification["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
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


@router.get("/openapi.json")
@router.get("/api/v1/openapi.json")
async def openapi(request: Request) -> Response:
    return JSONResponse(await _specification(request.app.state.api))


@router.get("/docs")
async def reference_page(request: Request) -> Response:
    specification = await _specification(request.app.state.api)
    groups = defaultdict(list)
    for path, methods in specification["paths"].items():
        for method, operation in methods.items():
            groups[operation.get("tags", ["other"])[0]].append((method.upper(), path, operation))
    schemas = specification["components"]["schemas"]
    return await page(request, "reference", groups=groups, schemas=schemas, type_of=_type_of)
