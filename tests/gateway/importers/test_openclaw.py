"""Reading OpenClaw's files, and what its settings become."""

import pytest

from agents.persona import persona
from agents.tools.toolbox import allows
from crewgate.errors import InputError

TWO = {"list": [{"id": "lead"}, {"id": "dev"}]}
APP = {"appId": "cli_a1", "appSecret": "s3cret-of-the-app"}


def test_json5_includes_and_bindings_nested_under_agents(imported):
    result = imported(
        {
            "openclaw.json": """{ // mine
                $include: ['parts/a.json5', 'parts/b.json5'],
                agents: {bindings: [{agentId: 'Dev One', match: {channel: 'Telegram', accountId: '*'}}],},
            }""",
            "parts/a.json5": {"agents": {"list": [{"id": "lead"}]}},
            "parts/b.json5": {"agents": {"list": [{"id": "Dev One"}, {"id": "产品"}]}},
        }
    )
    assert result.report["agents"] == ["lead", "dev-one", "产品"]
    assert result.route(channel="telegram", account="any") == "dev-one"
    assert "`main`" in result.notes("changed", "list[2]")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"agents": {,}}', r"openclaw.json:2: not valid JSON5"),
        ('{"$include": "../other.json"}', "lies outside"),
        ('{"$include": "openclaw.json"}', "includes itself"),
        ('{"name": "a package"}', "expected OpenClaw's settings"),
        ('{"tools": {"profile": "codng"}}', "tools.profile: expected one of"),
        ('{"channels": {"telegram": {"enabled": "never"}}}', "enabled: expected true or false"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda each: each[:20],
)
def test_a_wrong_file_is_refused_with_its_cause(imported, tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        imported({"openclaw.json": text})
    assert not (tmp_path / "team").exists()


def test_a_binding_to_a_missing_agent_is_refused(claw):
    with pytest.raises(InputError, match=r"bindings\[0\].agentId: no agent has the id `qa`"):
        claw(agents=TWO, bindings=[{"agentId": "qa", "match": {"channel": "feishu"}}])


def test_an_omitted_account_or_an_app_id_never_silently_yields_the_default_agent(claw):
    result = claw(
        agents=TWO,
        channels={"feishu": {"accounts": {"one": APP, "two": APP | {"appId": "cli_b2"}}}},
        bindings=[
            {"agentId": "dev", "match": {"channel": "feishu"}},
            {"agentId": "dev", "match": {"channel": "feishu", "accountId": "cli_b2"}},
            {"agentId": "dev", "match": {"channel": "feishu", "accountId": "*", "chat": "oc_1"}},
        ],
    )
    assert [result.route(channel="feishu", account=a) for a in ("one", "two")] == ["lead", "dev"]
    assert "only for the account `default`" in result.notes("to_do", "bindings[0]")
    assert "app id" in result.notes("changed", "bindings[1]")
    assert "not understood" in result.notes("left_behind", "bindings[2]")


def test_models_prices_and_fallbacks(claw):
    rows = [
        {"id": "big", "contextWindow": 64000, "maxTokens": 900, "cost": {"input": 2, "output": 8}},
        {"id": "small", "cost": {"input": 0, "output": 0}},
    ]
    result = claw(
        {
            "agents/old/agent/auth-profiles.json": {
                "profiles": {"a": {"type": "api_key", "provider": "zai", "key": "zk-1"}}
            }
        },
        models={"providers": {"relay": {"baseUrl": "http://127.0.0.1:9/v1", "models": rows}}},
        agents={
            "defaults": {"model": {"primary": "relay/big", "fallbacks": ["relay/small"]}},
            "entries": {"a": {}, "old": {"model": "zai/glm-5"}, "c": {"model": "nowhere/x"}},
        },
    )
    assert result.agent("a").models == ("relay/big", "relay/small")
    assert (result.agent("a").context_window, result.agent("a").max_tokens) == (64000, 900)
    assert result.agent("old").models == ("zai/glm-5",)
    assert result.folder.variables()["ZAI_API_KEY"] == "zk-1"
    assert result.agent("c").model == "script/rehearsal"
    assert list(result.team.config.prices) == ["relay/big"]


def test_secrets_reach_only_the_env_file_and_no_provider_is_run(claw, tmp_path):
    ran = tmp_path / "ran"
    secrets = [
        "it's #a\\ $key\"",
        "from-dotenv-1",
        "from-a-file-2",
        "in-an-argument-3",
        "in-a-url-4",
    ]
    result = claw(
        {".env": "BOT=from-dotenv-1\nUNUSED=1\n", "vault.json": {"a": {"b": secrets[2]}}},
        secrets={
            "providers": {
                "vault": {"source": "file", "path": "vault.json"},
                "tool": {"source": "exec", "command": "/usr/bin/touch", "args": [str(ran)]},
            }
        },
        models={"providers": {"openai": {"apiKey": secrets[0]}}},
        mcp={
            "servers": {
                "one": {"command": "serve", "args": ["--api-key", secrets[3], "--for=${BOT}"]},
                "two": {"url": "http://127.0.0.1:9/in-a-url-4/mcp"},
            }
        },
        channels={
            "telegram": {
                "accounts": {
                    "a": {"botToken": "${BOT}"},
                    "b": {"botToken": {"source": "file", "provider": "vault", "id": "/a/b"}},
                    "c": {"botToken": {"source": "exec", "provider": "tool", "id": "x"}},
                }
            }
        },
    )
    config, env = result.team.config, result.folder.env_file
    assert config.providers["openai"].api_key.get_secret_value() == secrets[0]
    assert [each.token.get_secret_value() for *_, each in config.accounts()] == secrets[1:3]
    assert config.mcp["one"].command == ("serve", "--api-key", secrets[3], "--for=from-dotenv-1")
    others = "".join(p.read_text() for p in result.folder.path.iterdir() if p != env)
    assert not [secret for secret in secrets if secret in others + str(result.report)]
    assert env.stat().st_mode & 0o777 == 0o600
    assert "UNUSED" not in env.read_text()
    assert not ran.exists()


def test_text_that_looks_like_a_variable_stays_text(claw, monkeypatch):
    monkeypatch.setenv("SET", "filled")
    monkeypatch.setenv("lower", "leaked")
    theme = "${SET} $${SET} ${UNSET} ${lower} $${lower}\n two: lines "
    result = claw(agents={"list": [{"id": "a", "identity": {"theme": theme}}]})
    assert result.agent("a").prompt == "filled ${SET} ${UNSET} ${lower} $${lower}\n two: lines "


def test_workspaces_bring_persona_and_skills_but_no_private_or_outside_file(claw, source, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "SKILL.md").write_text("not ours")
    root = source(
        {
            "workspace-x/soul.md": "Be kind.",
            "workspace-x/MEMORY.md": "My salary",
            "workspace-x/memory/2026-01-01.md": "A note",
            "workspace-x/skills/pack/sum/SKILL.md": "Run {baseDir}/go.sh",
            "workspace-x/draft.txt": "",
            "skills/off/SKILL.md": "",
            "cron/jobs.json": "{}",
        }
    )
    (root / "workspace-x/USER.md").symlink_to(outside / "SKILL.md")
    (root / "workspace-x/memory/link.md").symlink_to(outside / "SKILL.md")
    (root / "workspace-x/skills/linked").symlink_to(outside)
    result = claw(
        agents={"list": [{"id": "a", "workspace": "~/.openclaw/workspace-x"}]},
        skills={"entries": {"off": {"enabled": False}}},
    )
    team = result.folder.path
    assert persona(team, result.agent("a")) == "You are a.\n\nBe kind."
    assert (team / "private/a/MEMORY.md").read_text() == "My salary"
    assert (team / "agents/a/memory/2026-01-01.md").is_file()
    assert (team / "agents/a/skills/sum/SKILL.md").read_text() == "Run skills/sum/go.sh"
    assert result.agent("a").skills == ("sum",)
    assert "Scheduled jobs" in result.notes("left_behind", "cron")
    assert not [p for p in team.rglob("*") if p.is_file() and "not ours" in p.read_text()]
    assert all(result.notes("left_behind", n) for n in ("USER.md", "link.md", "linked", "draft"))


@pytest.mark.parametrize(
    ("shared", "own", "granted", "refused"),
    [
        ({}, {"tools": {"allow": []}}, "exec read browser", "delegate sessions_send kv_set"),
        ({"profile": "minimal"}, {}, "", "read memory_get ask_human"),
        ({"profile": "messaging", "alsoAllow": ["web_*"]}, {}, "message web_fetch", "read exec"),
        ({"deny": ["BASH"]}, {"tools": {"allow": ["exec", "write"]}}, "write apply_patch", "exec"),
        ({"allow": ["read"]}, {"tools": {"allow": ["read", "exec"]}}, "read", "exec"),
        ({"deny": ["group:openclaw"]}, {}, "read exec", "web_fetch message"),
        ({"exec": {"security": "deny"}}, {}, "read", "exec process"),
        ({"byProvider": {"zai": {"deny": ["exec"]}}}, {"model": "zai/glm-5"}, "read", "exec"),
        ({"toolsBySender": {"*": {"deny": ["write"]}}}, {}, "read", "write memory_save"),
        ({}, {"sandbox": {"mode": "all", "workspaceAccess": "ro"}}, "exec", "write web_fetch"),
    ],
)
def test_an_agent_gets_no_tool_that_openclaw_refused_it(claw, shared, own, granted, refused):
    agent = claw(tools=shared, agents={"entries": {"a": own}}).agent("a")
    tools = (granted + " " + refused).split()
    assert [tool for tool in tools if allows(agent, tool)] == granted.split()


def test_mcp_servers_follow_the_tool_policy(claw):
    result = claw(
        mcp={"servers": {"git": {"command": "serve"}}},
        agents={
            "entries": {
                "most": {"tools": {"deny": ["git__push"]}},
                "one": {"tools": {"allow": ["git__log"]}},
                "none": {"tools": {"deny": ["bundle-mcp"]}},
            }
        },
    )
    assert [agent.mcp for agent in result.team.config.agents] == [("git",), (), ()]
    most = result.agent("most")
    assert [allows(most, f"git__{tool}", "mcp:git") for tool in ("log", "push")] == [True, False]
    assert "git__log" in result.notes("left_behind", "one.tools.allow")


def test_teammates_and_heartbeats(claw):
    beat = {"every": "45", "target": "feishu", "to": "chat:oc_1", "prompt": "Look around."}
    result = claw(
        channels={"feishu": APP},
        tools={"agentToAgent": {"enabled": True, "allow": ["b", "c"]}},
        agents={
            "defaults": {"heartbeat": {"every": "1h"}},
            "entries": {
                "a": {"subagents": {"allowAgents": ["b"]}, "heartbeat": beat},
                "b": {},
                "c": {"subagents": {"allowAgents": ["*"]}, "tools": {"deny": ["group:sessions"]}},
            },
        },
    )
    assert result.team.config.teammates == {"a": ("b",), "b": ("c",), "c": ()}
    first = result.agent("a").heartbeat
    assert (first.every, first.deliver_to.chat) == (2700, "oc_1")
    assert result.agent("b").heartbeat is None
    assert (result.folder.path / "agents/a/HEARTBEAT.md").read_text() == "Look around."


def test_the_report_says_to_stop_openclaw_and_a_socks_proxy_is_carried(claw):
    telegram = {"botToken": "12:s3cret-of-the-bot", "proxy": "socks5://127.0.0.1:7890"}
    result = claw(channels={"feishu": APP, "telegram": telegram})
    assert "only one of an app's connections" in result.notes("to_do", "channels.feishu")
    assert "Stop OpenClaw" in result.notes("to_do", "channels.telegram")
    assert result.written["channels"]["telegram"]["default"]["proxy"] == telegram["proxy"]
