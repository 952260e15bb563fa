//! How each agent is installed, set up, started and answered.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    ClaudeCode,
    Codex,
    Gemini,
}

/// What the model does with a turn.
pub enum Move<'a> {
    /// Calls a server's tool.
    Call(&'a str, &'a str, Value),
    Say(&'a str),
}

/// A folder in which `package.json` is installed: `ROLLCALL_AGENTS`, or one under `target`.
static INSTALLED: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("ROLLCALL_AGENTS").map_or_else(install, PathBuf::from));

fn install() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("agents");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("package.json"), include_str!("package.json")).unwrap();
    let npm = Command::new("npm")
        .args(["install", "--no-audit", "--no-fund"])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(npm.status.success(), "{}", String::from_utf8_lossy(&npm.stderr));
    folder
}

impl Agent {
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// Writes the agent's own config, as a user without rollcall has it, with telemetry and updates off.
    pub fn configure(self, world: &World, model: &str, servers: &[(&str, Value)]) {
        let entries = |trusted: bool| {
            let entry = |(name, entry): &(&str, Value)| {
                let mut entry = entry.clone();
                entry.as_object_mut().unwrap().extend(trusted.then(|| ("trust".into(), true.into())));
                (name.to_string(), entry)
            };
            servers.iter().map(entry).collect::<Value>()
        };
        match self {
            Self::ClaudeCode => {
                world.write("home/.claude.json", json!({"mcpServers": entries(false)}).to_string())
            }
            Self::Codex => {
                let table = |(name, entry): &(&str, Value)| {
                    let target = match entry.get("url") {
                        Some(url) => format!(
                            "url = {url}\nhttp_headers = {{ X-Team = {} }}",
                            entry["headers"]["X-Team"]
                        ),
                        None => format!("command = {}\nargs = {}", entry["command"], entry["args"]),
                    };
                    let env = entry["env"].as_object().into_iter().flatten();
                    let env: String = env.map(|(name, value)| format!("env.{name} = {value}\n")).collect();
                    format!("[mcp_servers.{name}]\n{target}\n{env}default_tools_approval_mode = 'approve'\n")
                };
                let settings = format!(
                    "model = 'scripted'\nmodel_provider = 'scripted'\nmodel_auto_compact_token_limit = {CONTEXT_TOKENS}\n\
                     check_for_update_on_startup = false\nanalytics.enabled = false\n\
                     features = {{ apps = false, plugins = false, daemon_auto_start = false, daemon_updates = false, shell_snapshot = false }}\n\
                     model_providers.scripted = {{ name = 'scripted', base_url = '{model}/v1', wire_api = 'responses' }}\n"
                );
                world.write(
                    "home/.codex/config.toml",
                    settings + &servers.iter().map(table).collect::<String>(),
                )
            }
            Self::Gemini => {
                let settings = json!({
                    "mcpServers": entries(true),
                    "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
                    "privacy": {"usageStatisticsEnabled": false},
                    "security": {"auth": {"selectedType": "gemini-api-key"}},
                    "telemetry": {"enabled": false},
                });
                world.write("home/.gemini/settings.json", settings.to_string())
            }
        };
    }

    /// Starts the agent on one prompt.
    pub fn start(self, world: &World, model: &str) -> Running {
        let (program, args, variables): (_, &[_], &[_]) = match self {
            Self::ClaudeCode => (
                "claude",
                &["--print", "Work.", "--allowedTools", "mcp__files,mcp__notes,mcp__clock"],
                &[
                    ("ANTHROPIC_BASE_URL", model),
                    ("ANTHROPIC_API_KEY", "scripted"),
                    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                    ("DISABLE_AUTOUPDATER", "1"),
                    ("DISABLE_TELEMETRY", "1"),
                    // Otherwise its model gets only the tools' names.
                    ("ENABLE_TOOL_SEARCH", "false"),
                ],
            ),
            // A person would trust the hooks once, in `/hooks`.
            Self::Codex => {
                ("codex", &["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", "Work."], &[])
            }
            Self::Gemini => (
                "gemini",
                &["--model", "gemini-2.5-flash", "--prompt", "Work."],
                &[
                    ("GOOGLE_GEMINI_BASE_URL", model),
                    ("GEMINI_API_KEY", "scripted"),
                    ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
                ],
            ),
        };
        let mut command = world.program(INSTALLED.join("node_modules/.bin").join(program));
        command.args(args).envs(variables.iter().copied());
        command.envs([("HTTP_PROXY", model), ("HTTPS_PROXY", model), ("NO_PROXY", "127.0.0.1")]);
        let agent = Running::spawn(&mut command);
        agent.close_stdin();
        agent
    }

    /// A move as the events of this agent's model API. `tokens` is how full the context is said to be.
    pub fn events(self, action: &Move<'_>, tokens: u32) -> Vec<Value> {
        let id = format!("call_{}", rand::random::<u32>());
        match self {
            Self::ClaudeCode => {
                let (block, delta, stop_reason) = match action {
                    Move::Call(server, tool, arguments) => (
                        json!({"type": "tool_use", "id": id, "name": format!("mcp__{server}__{tool}"), "input": {}}),
                        json!({"type": "input_json_delta", "partial_json": arguments.to_string()}),
                        "tool_use",
                    ),
                    Move::Say(text) => (
                        json!({"type": "text", "text": ""}),
                        json!({"type": "text_delta", "text": text}),
                        "end_turn",
                    ),
                };
                let usage = json!({"input_tokens": tokens, "output_tokens": 1});
                let message = json!({"id": id, "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage});
                vec![
                    json!({"type": "message_start", "message": message}),
                    json!({"type": "content_block_start", "index": 0, "content_block": block}),
                    json!({"type": "content_block_delta", "index": 0, "delta": delta}),
                    json!({"type": "content_block_stop", "index": 0}),
                    json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
                    json!({"type": "message_stop"}),
                ]
            }
            Self::Codex => {
                let item = match action {
                    Move::Call(server, tool, arguments) => json!({
                        "type": "function_call", "call_id": id, "namespace": format!("mcp__{server}"),
                        "name": tool, "arguments": arguments.to_string(),
                    }),
                    Move::Say(text) => {
                        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
                    }
                };
                let usage = json!({"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1});
                vec![
                    json!({"type": "response.output_item.done", "item": item}),
                    json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
                ]
            }
            Self::Gemini => {
                let part = match action {
                    Move::Call(server, tool, arguments) => {
                        json!({"functionCall": {"name": format!("mcp_{server}_{tool}"), "args": arguments}})
                    }
                    Move::Say(text) => json!({"text": text}),
                };
                vec![
                    json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}),
                ]
            }
        }
    }
}

/// An answer that reports more tokens than this makes Claude Code and Codex compact.
pub const CONTEXT_TOKENS: u32 = 990_000;
