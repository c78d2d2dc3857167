"""An `openclaw.json` as people share them: blanks for secrets, and a slip or two."""


def config():
    def app(name):
        return {"appId": f"YOUR_{name}_APP_ID", "appSecret": f"YOUR_{name}_APP_SECRET"}

    def bind(agent, channel, **match):
        return {"agentId": agent, "match": {"channel": channel} | match}

    kitchen = {"kind": "group", "id": "oc_kitchen"}
    others = [{"id": name, "name": name.title()} for name in ("cook", "baker", "buyer")]
    return {
        "agents": {"list": [{"id": "host", "default": True}, *others]},
        "channels": {
            "feishu": {
                "typingIndicator": True,
                "accounts": {"default": app("HOUSE"), "market": app("MARKET")},
            },
            "telegram": {"botToken": "YOUR_BOT_TOKEN"},
        },
        "bindings": [
            bind("cook", "feishu", peer=kitchen),
            bind("baker", "feishu", peer=kitchen),
            bind("buyer", "feishu", account="market"),
            bind("baker", "telegram", accountId="*"),
            bind("cook", "telegram", accountId="*", peer={"kind": "direct", "id": "640"}),
        ],
    }
