"""Feishu's documents and people's consent. Each request must fit lark-oapi's model of it."""

import base64
import time
import typing
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

from aiohttp import web

from channels.feishu.sdk import lark_module
from tests.simulators.feishu import EVERYTHING, MENTION_ONLY, FakeFeishu
from tests.simulators.feishu_cards import Refusal

DOCX = "/docx/v1/documents"
BLOCK, BASE = f"{DOCX}/{{token}}/blocks/{{block}}", "/bitable/v1/apps/{token}"
PUBLIC, MEMBERS = "/drive/v2/permissions/{token}/public", "/drive/v1/permissions/{token}/members"
SHEETS, WRITE = "sheets:spreadsheet:readonly", "docx:document:write_only"
# By handler: the method, the path, the scope, and the SDK's request. It has none for sheets v2.
READS = {
    "content": ("GET", "/docs/v1/content", "docs:document.content:read", "docs.v1.get_content"),
    "node": ("GET", "/wiki/v2/spaces/get_node", "wiki:node:read", "wiki.v2.get_node_space"),
    "tabs": (
        "GET",
        "/sheets/v3/spreadsheets/{token}/sheets/query",
        SHEETS,
        "sheets.v3.query_spreadsheet_sheet",
    ),
    "cells": ("GET", "/sheets/v2/spreadsheets/{token}/values/{range}", SHEETS, ""),
    "base": ("GET", BASE, "base:app:read", "bitable.v1.get_app"),
    "tables": ("GET", f"{BASE}/tables", "base:table:read", "bitable.v1.list_app_table"),
    "fields": (
        "GET",
        f"{BASE}/tables/{{table}}/fields",
        "base:field:read",
        "bitable.v1.list_app_table_field",
    ),
    "records": (
        "POST",
        f"{BASE}/tables/{{table}}/records/search",
        "base:record:retrieve",
        "bitable.v1.search_app_table_record",
    ),
    "metas": (
        "POST",
        "/drive/v1/metas/batch_query",
        "drive:drive.metadata:readonly",
        "drive.v1.batch_query_meta",
    ),
}
CALLS = READS | {
    "public": ("GET", PUBLIC, "docs:permission.setting:read", "drive.v2.get_permission_public"),
    "members": (
        "GET",
        MEMBERS,
        "docs:permission.member:retrieve",
        "drive.v1.list_permission_member",
    ),
    "set_public": (
        "PATCH",
        PUBLIC,
        "docs:permission.setting:write_only",
        "drive.v2.patch_permission_public",
    ),
    "add_member": (
        "POST",
        MEMBERS,
        "docs:permission.member:create",
        "drive.v1.create_permission_member",
    ),
    "files": ("GET", "/drive/v1/files", "space:document:retrieve", "drive.v1.list_file"),
    "create": ("POST", DOCX, "docx:document:create", "docx.v1.create_document"),
    "convert": (
        "POST",
        f"{DOCX}/blocks/convert",
        "docx:document.block:convert",
        "docx.v1.convert_document",
    ),
    "insert": ("POST", f"{BLOCK}/descendant", WRITE, "docx.v1.create_document_block_descendant"),
    "children": (
        "GET",
        f"{BLOCK}/children",
        "docx:document:readonly",
        "docx.v1.get_document_block_children",
    ),
    "rename": ("PATCH", BLOCK, WRITE, "docx.v1.patch_document_block"),
    "user_info": ("GET", "/authen/v1/user_info", "", "authen.v1.get_user_info"),
}
TENANT_SCOPES = {each[2] for each in CALLS.values()} - {""}
USER_SCOPES = {each[2] for each in READS.values()} | {"offline_access"}
_NO_ACCESS = {"docx": 2889902, "wiki": 131006, "sheet": 1310213, "bitable": 1254302}
_PATHS = {"sheet": "sheets", "bitable": "base"}
_KINDS = {"#": (3, "heading1"), "-": (12, "bullet"), "`": (14, "code")}
BOT = "bot"


@dataclass
class Document:
    content: object = ""  # Markdown, rows of cells, or for a wiki page its document's token
    type: str = "docx"
    title: str = "Untitled"
    owner: str = "on_cfo"
    members: dict = field(default_factory=lambda: {BOT: "view"})
    reach: str = "closed"
    external_access: str = "open"  # if not, a link for the internet has no effect
    unlisted: tuple = ()  # who may read it through a department
    rows_for: dict | None = None  # a Base's advanced permissions: how many rows each person sees
    is_shortcut: bool = False
    top: list = field(default_factory=list)
    blocks: dict = field(default_factory=dict)

    def outline(self, ids=None):
        """The text of each block, in reading order."""
        for block in map(self.blocks.get, self.top if ids is None else ids):
            for part in block.values():
                if isinstance(part, dict) and "elements" in part:
                    yield part["elements"][0]["text_run"]["content"]
            yield from self.outline(block.get("children", []))


@cache
def _sdk_builder(name):
    service, version, call = name.split(".")
    module = lark_module(f"api.{service}.{version}.model.{call}_request")
    return getattr(module, call.title().replace("_", "") + "RequestBuilder")


def _fit(value, kind):
    if typing.get_origin(kind) is list:
        for each in value:
            _fit(each, typing.get_args(kind)[0])
    elif fields := getattr(kind, "_types", None):
        for name, each in value.items():
            _fit(each, fields[name])
    else:
        assert isinstance(value, dict if hasattr(kind, "_types") else kind), (value, kind)


def _check_against_sdk(name, request, body, as_person):
    builder = _sdk_builder(name)()
    for key, value in request.query.items():
        getattr(builder, key)(value)
    model = builder.build()
    assert model.http_method.name == request.method
    assert {key for key, _ in model.queries} == set(request.query)
    for theirs, ours in zip(model.uri.split("/"), request.path.split("/"), strict=True):
        assert theirs.startswith(":") or theirs == ours
    assert ("USER" if as_person else "TENANT") in {each.name for each in model.token_types}
    if body is not None:
        _fit(body, builder.request_body.__annotations__["request_body"])


async def _sdk_token_request(given):
    """The fields that the SDK's device flow sends to the same address, for the same grant."""
    flow = lark_module("channel.auth.device_flow").DeviceFlowClient
    sent = []

    async def post(url, json):
        sent.append(json)
        return SimpleNamespace(headers={}, json=lambda: {"access_token": "any"})

    wire = SimpleNamespace(post=post)
    client = flow(given["client_id"], given["client_secret"], http_client=wire)
    if "refresh_token" in given:
        await client.refresh(given["refresh_token"])
    else:
        await client.poll(given["device_code"])
    return sent[0]


def _page(request, items):
    start = int(request.query.get("page_token", 0))
    end = start + int(request.query.get("page_size", 20))
    return {"items": items[start:end], "has_more": end < len(items), "page_token": str(end)}


class FakeWorkspace(FakeFeishu):
    def __init__(self):
        super().__init__()
        self.documents, self.user_scopes = {}, set(USER_SCOPES)
        self.devices = {}  # by code: who approved it, or an OAuth error
        self.user_tokens, self.refresh_tokens, self.issued = {}, {}, []
        self.refreshes, self.refresh_errors, self.revoke_errors = 0, [], []
        self.list_lags = False  # the list of files shows none
        self.after = defaultdict(list)  # by handler: awaited between its effect and its answer
        self.misfits = []
        self.app.router.add_post("/oauth/v1/device_authorization", self._begin_consent)
        self.app.router.add_post("/open-apis/authen/v2/oauth/token", self._user_token)
        self.app.router.add_post("/oauth/v1/revoke", self._revoke)
        for name, (method, path, *rest) in CALLS.items():
            self.app.router.add_route(method, f"/open-apis{path}", self._checked(name, *rest))

    def account(self, bot="main", scopes=MENTION_ONLY | {EVERYTHING} | TENANT_SCOPES, **settings):
        return super().account(bot, scopes, **settings)

    def add(self, *content, **details):
        self.documents[token := self.new_id("doc").replace("_", "")] = Document(*content, **details)
        return self.link(token)

    def link(self, token):
        kind = self.documents[token].type
        return f"https://acme.feishu.cn/{_PATHS.get(kind, kind)}/{token}"

    def answer_card(self, card, answer):
        """`answer` is the person who approves, or an OAuth error."""
        [code] = (code for code in self.devices if f"code={code[-8:]}" in card.raw["content"])
        self.devices[code] = answer

    async def _begin_consent(self, request):
        given = base64.b64decode(request.headers["Authorization"].removeprefix("Basic "))
        assert self._signed_in(*given.decode().split(":"))
        if set((await request.post())["scope"].split()) - self.user_scopes:
            return web.json_response({"error": "invalid_scope"}, status=400)
        self.devices[code := self.new_id("device-secret")] = "authorization_pending"
        self.issued.append(code)
        page = {"verification_uri_complete": f"{self.url}/verify?code={code[-8:]}"}
        return web.json_response(page | {"device_code": code, "interval": 0, "expires_in": 600})

    async def _user_token(self, request):
        given = await request.post() or await request.json()
        assert self._signed_in(given["client_id"], given["client_secret"])
        if dict(given) != await _sdk_token_request(given):
            self.misfits.append(("token", list(given)))
        if given["grant_type"] == "refresh_token":
            self.refreshes += 1
            if self.refresh_errors:
                code = self.refresh_errors.pop(0)
                return web.json_response({"code": code}, status=500 if code == 20050 else 400)
            if not (who := self.refresh_tokens.pop(given["refresh_token"], None)):
                return web.json_response({"code": 20073, "error": "invalid_grant"}, status=400)
        elif (who := self.devices[given["device_code"]]).startswith("on_"):
            self.devices[given["device_code"]] = "invalid_grant"
        else:
            return web.json_response({"error": who}, status=400)
        access, refresh = self.new_id("access-secret"), self.new_id("refresh-secret")
        self.user_tokens[access] = self.refresh_tokens[refresh] = who
        self.issued += access, refresh
        lives = {"expires_in": 7200, "refresh_token_expires_in": 604800}
        return web.json_response({"access_token": access, "refresh_token": refresh} | lives)

    async def _revoke(self, request):
        """As Feishu's CLI calls it. Neither the SDK nor the reference has it."""
        given = await request.post()
        assert self._signed_in(given["client_id"], given["client_secret"])
        if self.revoke_errors:
            return web.json_response({"error": "refused"}, status=self.revoke_errors.pop(0))
        kinds = {"access_token": self.user_tokens, "refresh_token": self.refresh_tokens}
        kinds[given["token_type_hint"]].pop(given["token"], None)
        return web.Response()

    def _checked(self, name, scope, model):
        async def handle(request):
            token = request.headers["Authorization"].removeprefix("Bearer ")
            body = await request.json() if request.can_read_body else None
            as_person = token.startswith("access")
            app, expires = self.tokens.get(token, (None, 0))
            self.calls.append(name)
            try:
                if model:
                    _check_against_sdk(model, request, body, as_person)
            except Exception as error:
                self.misfits.append((name, error))
            try:
                if token not in self.user_tokens and expires < time.time():
                    raise Refusal(99991677 if as_person else 99991663, "token expired", 401)
                if scope and scope not in (self.user_scopes if as_person else app.scopes):
                    raise Refusal(99991679 if as_person else 99991672, f"required: [{scope}]")
                if self.refusals[name]:
                    raise self.refusals[name].pop(0)
                data = getattr(self, f"_do_{name}")(request, self.user_tokens.get(token, BOT), body)
                if self.after[name]:
                    await self.after[name].pop(0)()
            except Refusal as refusal:
                answer = {"code": refusal.code, "msg": refusal.message}
                return web.json_response(answer, status=refusal.status, headers=refusal.headers)
            return web.json_response({"code": 0, "data": data or {}})

        return handle

    def _open(self, request, who, token=""):
        if not (found := self.documents.get(token or request.match_info["token"])):
            raise Refusal(2889914, "not found")
        readers = {found.owner, *found.members, *found.unlisted}
        if found.reach == "closed" and readers.isdisjoint({who, self.GROUP}):
            raise Refusal(
                _NO_ACCESS[found.type], "forbidden", 200 if found.type == "bitable" else 403
            )
        return found

    def _do_user_info(self, request, who, body):
        return {"union_id": who, "open_id": self.open_id(who)}

    def _do_content(self, request, who, body):
        found = self._open(request, who, request.query["doc_token"])
        return {"content": found.content or "\n".join(found.outline())}

    def _do_node(self, request, who, body):
        page = self._open(request, who, request.query["token"])
        node = {"obj_token": page.content, "obj_type": self.documents[page.content].type}
        return {"node": node | {"node_type": "shortcut" if page.is_shortcut else "origin"}}

    def _do_tabs(self, request, who, body):
        grid = {"row_count": len(self._open(request, who).content), "column_count": 30}
        tab = {"sheet_id": "s1", "title": "Plan", "grid_properties": grid}
        return {"sheets": [tab, tab | {"sheet_id": "s2", "title": "Hidden", "hidden": True}]}

    def _do_cells(self, request, who, body):
        # The SDK has no model of this call. These values are in Feishu's reference.
        options = {"valueRenderOption": "FormattedValue", "dateTimeRenderOption": "FormattedString"}
        assert request.query == options
        first, last = request.match_info["range"].removeprefix("s1!A").split(":AD")
        rows = self._open(request, who).content[int(first) - 1 : int(last)]
        return {"valueRange": {"values": [row + [None] * (30 - len(row)) for row in rows]}}

    def _do_base(self, request, who, body):
        is_advanced = self._open(request, who).rows_for is not None
        return {"app": {"is_advanced": is_advanced, "time_zone": "Asia/Shanghai"}}

    def _do_tables(self, request, who, body):
        return _page(request, [{"table_id": "tbl1", "name": "Bugs"}])

    def _do_fields(self, request, who, body):
        return _page(request, [{"field_name": "Name", "type": 1}, {"field_name": "Due", "type": 5}])

    def _do_records(self, request, who, body):
        base = self._open(request, who)
        rows = base.content[: (base.rows_for or {}).get(who)]
        return _page(request, [{"fields": {"Name": [{"text": n}], "Due": due}} for n, due in rows])

    def _do_metas(self, request, who, body):
        found = self._open(request, who, token := body["request_docs"][0]["doc_token"])
        by_union = request.query["user_id_type"] == "union_id"
        owner = found.owner if by_union else self.open_id(found.owner)
        return {"metas": [{"title": found.title, "owner_id": owner, "url": self.link(token)}]}

    def _do_public(self, request, who, body):
        found = self._open(request, who)
        link = {"link_share_entity": found.reach, "external_access_entity": found.external_access}
        return {"permission_public": link}

    def _do_members(self, request, who, body):
        members = self._open(request, who).members
        return {"items": [{"member_id": self.open_id(m) if m[:3] == "on_" else m} for m in members]}

    def _do_set_public(self, request, who, body):
        self._open(request, who).reach = body["link_share_entity"]

    def _do_add_member(self, request, who, body):
        assert body["member_type"] == {"on": "unionid", "oc": "openchat"}[body["member_id"][:2]]
        self._open(request, who).members[body["member_id"]] = body["perm"]

    def _do_files(self, request, who, body):
        own = ((token, each) for token, each in self.documents.items() if each.owner == who)
        files = [{"token": token, "name": each.title} for token, each in own]
        return {"files": [] if self.list_lags else files}

    def _do_create(self, request, who, body):
        link = self.add(title=body["title"], owner=who, members={}, reach="tenant_readable")
        return {"document": {"document_id": link.rpartition("/")[2]}}

    def _do_convert(self, request, who, body):
        """A block for each paragraph. As on Feishu, the list of blocks is in no useful order."""
        blocks = []

        def add(number, name, part, children=()):
            key = self.new_id("b")
            blocks.append({"block_id": key, "block_type": number, name: part, "children": children})
            return key

        def text(words):
            return add(
                *_KINDS.get(words[0], (2, "text")), {"elements": [{"text_run": {"content": words}}]}
            )

        def table(lines):
            rows = [line.strip("|").split("|") for line in lines if "---" not in line]
            cells = [add(32, "table_cell", {}, [text(cell)]) for row in rows for cell in row]
            shape = {"row_size": len(rows), "column_size": len(rows[0]), "merge_info": []}
            return add(31, "table", {"property": shape, "cells": cells}, cells)

        parts = body["content"].split("\n\n")
        top = [table(each.splitlines()) if each[0] == "|" else text(each) for each in parts]
        return {"first_level_block_ids": top, "blocks": blocks[::-1]}

    def _do_insert(self, request, who, body):
        document, blocks = self._open(request, who), body["descendants"]
        if len(blocks) > 1000 or "merge_info" in str(body) or body["index"] > len(document.top):
            raise Refusal(1770001, "invalid param")
        document.top[body["index"] : body["index"]] = body["children_id"]
        document.blocks |= {each["block_id"]: each for each in blocks}

    def _do_children(self, request, who, body):
        return _page(request, [{"block_id": each} for each in self._open(request, who).top])

    def _do_rename(self, request, who, body):
        [run] = body["update_text_elements"]["elements"]
        self._open(request, who).title = run["text_run"]["content"]
