"""A small coding agent that speaks ACP on its standard streams. It needs only Python.

It asks the model that `OPENAI_*` names, has `write_file`, `shell` and the tools of its MCP servers,
asks permission for each, and keeps its sessions in $HOME. As some real ones do, it gives an API
error as its answer. The model can make it misbehave, with the tools `crash` and `hang`.
"""

import http.client
import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

KINDS = {"write_file": "edit", "shell": "execute", "crash": "other", "hang": "other"}
CAPABILITIES = {
    "loadSession": True,
    "mcpCapabilities": {"http": True},
    "promptCapabilities": {"image": True},
}
ids, answers, writing = itertools.count(1), {}, threading.Lock()
cancelled, remote_tools = threading.Event(), {}


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def post(url, headers, body):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    } | headers
    connection.request("POST", parts.path, json.dumps(body), headers)
    return connection.getresponse()


def mcp(server, method, **params):
    headers = {each["name"]: each["value"] for each in server["headers"]}
    request = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
    return json.load(post(server["url"], headers, request))["result"]


class Session:
    def __init__(self, name):
        self.name, self.file = name, Path.home() / f"{name}.json"
        self.messages = json.loads(self.file.read_text())

    def add(self, *messages):
        self.messages += messages
        (new := self.file.with_suffix(".new")).write_text(json.dumps(self.messages))
        new.replace(self.file)

    def update(self, kind, /, **fields):
        update = {"sessionUpdate": kind} | fields
        send(method="session/update", params={"sessionId": self.name, "update": update})

    def say(self, text):
        self.update("agent_message_chunk", content={"type": "text", "text": text})

    def prompt(self, blocks):
        text = "\n".join(each.get("text") or f"<{each['mimeType']}>" for each in blocks)
        self.add({"role": "user", "content": text})
        while not cancelled.is_set():
            message = self.ask_model()
            results = [
                {"role": "tool", "tool_call_id": call["id"], "content": self.run(call)}
                for call in message.get("tool_calls", ())
            ]
            self.add(*filter(None, [message]), *results)
            if not results:
                break
        return "cancelled" if cancelled.is_set() else "end_turn"

    def ask_model(self):
        """In a thread of its own, so that a cancel need not wait for the model."""
        done, dropped = queue.Queue(), threading.Event()

        def say(text):
            if not (dropped.is_set() or cancelled.is_set()):
                self.say(text)

        threading.Thread(target=lambda: done.put(self.stream(say)), daemon=True).start()
        while not cancelled.is_set():
            try:
                return done.get(timeout=0.05)
            except queue.Empty:
                continue
        dropped.set()
        return {}

    def stream(self, say):
        tools = [
            {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
            for name in (*KINDS, *remote_tools)
        ]
        body = {"model": os.environ["OPENAI_MODEL"], "messages": self.messages, "tools": tools}
        key = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
        url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
        response = post(url, key, body | {"stream": True})
        if response.status != 200:
            say(f"API error {response.status}")
            return {}
        message = {"role": "assistant", "content": ""}
        for line in response:
            for choice in json.loads(line[6:])["choices"] if line.startswith(b"data: {") else ():
                if text := choice["delta"].get("content"):
                    message["content"] += text
                    say(text)
                if calls := choice["delta"].get("tool_calls"):
                    message["tool_calls"] = calls
        return message

    def run(self, call):
        name, given = call["function"]["name"], json.loads(call["function"]["arguments"])
        about = {"toolCallId": call["id"], "title": name, "kind": KINDS.get(name, "other")}
        self.update("tool_call", **about, rawInput=given, status="pending")
        if cancelled.is_set() or not self.is_allowed(about):
            cancelled.set()
            return "Not allowed."
        output = use(name, given)
        content = [{"type": "content", "content": {"type": "text", "text": output}}]
        self.update("tool_call_update", toolCallId=call["id"], status="completed", content=content)
        return output

    def is_allowed(self, about):
        kinds = ("allow_always", "allow_once", "reject_once")
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
        answers[number := next(ids)] = answer = queue.Queue()
        params = {"sessionId": self.name, "toolCall": about, "options": options}
        send(id=number, method="session/request_permission", params=params)
        return answer.get()["outcome"].get("optionId") == "allow_once"


def use(name, given):
    if name == "crash":
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(3)
    if name == "write_file":
        try:
            return f"{Path(given['path']).write_text(given['content'])} characters written"
        except OSError as error:
            return str(error)
    if name == "shell":
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        ran = subprocess.run(given["command"], shell=True, stderr=subprocess.STDOUT, **streams)
        return ran.stdout.decode()
    if name == "hang":
        time.sleep(600)
    done = queue.Queue()
    server, tool = remote_tools[name]
    request = {"name": tool, "arguments": given}
    threading.Thread(
        target=lambda: done.put(mcp(server, "tools/call", **request)), daemon=True
    ).start()
    while done.empty() and not cancelled.wait(0.02):
        pass
    return "Cancelled." if done.empty() else done.get()["content"][0]["text"]


def handle(method, params):
    if method == "initialize":
        return {"protocolVersion": 1, "agentCapabilities": CAPABILITIES}
    if method == "session/prompt":
        return {"stopReason": Session(params["sessionId"]).prompt(params["prompt"])}
    for server in params["mcpServers"]:
        for tool in mcp(server, "tools/list")["tools"]:
            remote_tools[f"{server['name']}_{tool['name']}"] = server, tool["name"]
    if method == "session/load":
        if (Path.home() / "damaged").exists():
            os._exit(4)
        Session(params["sessionId"]).say("(history, replayed)")
        return {}
    (Path.home() / f"{(name := os.urandom(4).hex())}.json").write_text("[]")
    return {"sessionId": name}


def serve(request):
    try:
        send(id=request["id"], result=handle(request["method"], request["params"]))
    except Exception as error:
        send(id=request["id"], error={"code": -32603, "message": repr(error)})


if __name__ == "__main__":
    for line in sys.stdin:
        message = json.loads(line)
        if "method" not in message:
            answers.pop(message["id"]).put(message["result"])
        elif message["method"] == "session/cancel":
            cancelled.set()
        elif "id" in message:
            cancelled.clear()
            threading.Thread(target=serve, args=[message], daemon=True).start()
