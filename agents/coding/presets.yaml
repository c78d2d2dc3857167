# How each coding agent is started. `presets.py` describes the keys.
# $url, $token, $model, $home, $cwd and $instructions are filled in for each session.

acp:
  title: The program
  apis:
    openai: &openai
      env: {OPENAI_BASE_URL: $url/v1, OPENAI_API_KEY: $token, OPENAI_MODEL: $model}
    openai-responses: *openai
    anthropic: &anthropic
      env: {ANTHROPIC_BASE_URL: $url, ANTHROPIC_API_KEY: $token, ANTHROPIC_MODEL: $model}

claude:
  title: Claude Code
  program: claude-agent-acp
  package: "@agentclientprotocol/claude-agent-acp"
  version: 0.117.1
  provider: anthropic
  apis: {anthropic: *anthropic}
  settings:
    mode: default  # it starts in `auto`, where a model approves
    env:
      ANTHROPIC_DEFAULT_HAIKU_MODEL: $model
      ANTHROPIC_DEFAULT_SONNET_MODEL: $model
      ANTHROPIC_DEFAULT_OPUS_MODEL: $model
      CLAUDE_CODE_SUBAGENT_MODEL: $model
      CLAUDE_CODE_ATTRIBUTION_HEADER: "0"
      CLAUDE_CODE_DISABLE_AUTO_MEMORY: "1"  # it has ours
      CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1"  # they call the model after the turn
      CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS: "1"  # other providers of this API refuse them
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
      DISABLE_AUTOUPDATER: "1"
      DISABLE_ERROR_REPORTING: "1"
      DISABLE_TELEMETRY: "1"
      MCP_TOOL_TIMEOUT: "3600000"
    session_meta:
      systemPrompt: {append: $instructions}
      claudeCode:
        options:
          settingSources: []  # a repository's hooks and permissions
          strictMcpConfig: true
          title: crewgate  # or it pays a model to think of one
          disallowedTools:  # they run at the provider, need a person at the terminal, or outlast a turn
            [WebSearch, AskUserQuestion, EnterPlanMode, ExitPlanMode, CronCreate, CronDelete, CronList, ScheduleWakeup, Monitor, Workflow]
  guarded:
    # Its shell forgets a `cd` while it waits, and an approved command would run in another folder.
    env: {CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR: "1"}
    session_meta:
      claudeCode:
        options:
          settings: {permissions: {ask: [Bash], deny: [EnterWorktree]}}  # even commands that only read

codex:
  title: Codex
  program: codex-acp
  package: "@agentclientprotocol/codex-acp"
  version: 2.14.1
  provider: openai
  apis: {openai-responses: {}}
  settings:
    cleared: [.codex/rules, .codex/.env]
    env:
      CREWGATE_SESSION_TOKEN: $token
      INITIAL_AGENT_MODE: agent-full-access  # our sandbox is the boundary
      NO_BROWSER: "1"
    files:
      .codex/config.toml:
        model: $model
        model_provider: crewgate
        model_providers:
          crewgate:
            name: crewgate
            base_url: $url/v1
            env_key: CREWGATE_SESSION_TOKEN
            wire_api: responses
        developer_instructions: $instructions
        projects: {$cwd: {trust_level: untrusted}}  # a repository's settings
        web_search: disabled
        agents: {enabled: false}  # its newer models get sub-agents whatever `multi_agent` says
        check_for_update_on_startup: false
        analytics: {enabled: false}
        feedback: {enabled: false}
        features: {plugins: false, apps: false, hooks: false, goals: false, multi_agent: false, image_generation: false}
        mcp_servers:  # given here, since ACP has no place for the time limit
          crewgate:
            url: $url/mcp
            bearer_token_env_var: CREWGATE_SESSION_TOKEN
            required: true
            tool_timeout_sec: 3600
            default_tools_approval_mode: approve  # the gateway asks, where `confirm` says so
        otel: {metrics_exporter: none}
  guarded:
    # No mode of its asks before each command. In this one, a command that did not ask can only read.
    env: {INITIAL_AGENT_MODE: read-only}
    files:
      .codex/config.toml:
        developer_instructions: |-
          $instructions

          Run every command with `sandbox_permissions: "require_escalated"`. The gateway answers at once, or asks a person.

qwen:
  title: Qwen Code
  program: qwen
  package: "@qwen-code/qwen-code"
  version: 0.35.1
  provider: qwen
  apis: {openai: *openai}
  settings:
    cleared: [.env, .qwen/.env]
    locks: [.qwen/projects/*/chats/*.lock]  # it would wait a minute
    lists_tools_late: true
    arguments:
      - --acp
      - --auth-type=openai
      - --approval-mode=default
      - --safe-mode  # against a repository's settings. An untrusted folder would lose our tools too
      # Without its search for tools, it shows the model ours. Its sub-agents and skills skip approvals.
      # The rest need a person, or outlast a turn.
      - --exclude-tools=tool_search,tool_call,agent,list_agents,send_message,skill,enter_worktree,exit_worktree,ask_user_question,enter_plan_mode,exit_plan_mode,cron_create,cron_delete,cron_list,loop_wakeup,monitor
    env:
      QWEN_USAGE_STATISTICS_ENABLED: "0"
    files:
      .qwen/settings.json:
        general: {enableAutoUpdate: false}
        memory: {enableManagedAutoMemory: false, enableManagedAutoDream: false}
        ui: {enableFollowupSuggestions: false}

opencode:
  title: OpenCode
  program: opencode
  package: opencode-ai
  version: 1.19.5
  provider: anthropic
  apis:
    openai:
      env: {OPENCODE_CONFIG_CONTENT: {provider: {crewgate: {npm: "@ai-sdk/openai-compatible"}}}}
    openai-responses:
      env: {OPENCODE_CONFIG_CONTENT: {provider: {crewgate: {npm: "@ai-sdk/openai"}}}}
    anthropic:
      env: {OPENCODE_CONFIG_CONTENT: {provider: {crewgate: {npm: "@ai-sdk/anthropic"}}}}
  settings:
    arguments: [acp]
    cleared: [.config/opencode, .opencode]
    set_aside: [.opencode, opencode.json, opencode.jsonc]  # no switch stops it running their plug-ins
    files:
      instructions.md: $instructions
    env:
      OPENCODE_DISABLE_PROJECT_CONFIG: "1"  # a repository's settings
      OPENCODE_PURE: "1"
      OPENCODE_DISABLE_AUTOUPDATE: "1"
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
      OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
      OPENCODE_DISABLE_MODELS_FETCH: "1"
      OPENCODE_CONFIG_CONTENT:
        model: crewgate/$model
        small_model: crewgate/$model
        enabled_providers: [crewgate]
        provider:
          crewgate:
            options: {baseURL: $url/v1, apiKey: $token}
            models: {$model: {name: $model}}
        instructions: [$home/instructions.md]
        agent: {title: {disable: true}}
        # A `task` is a sub-agent, whose requests for permission never reach us. It would wait for ever.
        permission: {edit: ask, bash: ask, webfetch: ask, external_directory: allow, question: deny, task: deny}
        share: disabled
        snapshot: false
        experimental: {mcp_timeout: 3600000}
