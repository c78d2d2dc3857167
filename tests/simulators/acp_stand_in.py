"""An ACP program that lets a test make its calls. It needs only Python.

A prompt names a file. It writes its variables there, and ends its turn when the file is deleted.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        answer = {"protocolVersion": 1, "sessionId": "only", "stopReason": "end_turn"}
        if request["method"] == "session/prompt":
            file = Path(re.findall(r"[\w-]+\.env", request["params"]["prompt"][0]["text"])[-1])
            Path(f"{file}.new").write_text(json.dumps(dict(os.environ)))
            Path(f"{file}.new").rename(file)
            while file.exists():
                time.sleep(0.02)
            said = {
                "sessionUpdate": "agent_message_chunk",
                "content": {"type": "text", "text": "ok"},
            }
            update = {"method": "session/update", "params": {"sessionId": "only", "update": said}}
            print(json.dumps({"jsonrpc": "2.0"} | update))
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": answer}), flush=True)
