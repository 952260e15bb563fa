//! The profile of every client. To add one, write its block and list it in [`AGENTS`].

use std::time::Duration;

use super::{
    dialect::{Dialect, Form, Inherit, MILLISECONDS, PLAIN, SECONDS, Syntax, Timeout, Unset, UntypedUrl},
    places::Base::{self, App, Home, Packaged, System, SystemFile, Var},
    profile::{AgentProfile, Cut, HookFile, Hooks, NO_HOOKS, ResultReading, UNKNOWN, WHOLE_RESULT},
    tool_rules,
};
use crate::os::{
    host::system_path,
    shell::WindowsShell::{Either, PowerShell},
};

/// In the order in which paths are matched and files are looked for.
pub const AGENTS: &[&AgentProfile] = &[
    &CLAUDE_CODE,
    &CLAUDE_DESKTOP,
    &CODEX,
    &CURSOR,
    &VS_CODE,
    &GEMINI,
    &OPENCODE,
    &ZED,
    &WINDSURF,
    &CLINE,
    &ROO,
    &KIRO,
    &COPILOT,
    &GOOSE,
    &CONTINUE,
];

const XDG: Base = Var("XDG_CONFIG_HOME", ".config");
pub const CLAUDE_HOME: Base = Var("CLAUDE_CONFIG_DIR", "");
pub const CLAUDE_FOLDER: Base = Var("CLAUDE_CONFIG_DIR", ".claude");
pub const CODEX_FOLDER: Base = Var("CODEX_HOME", ".codex");
pub const GEMINI_HOME: Base = Var("GEMINI_CLI_HOME", "");
pub const CLAUDE_SYSTEM: Base = System(system_path(
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    r"C:\Program Files\ClaudeCode",
));
const CODEX_SYSTEM: Base = System(system_path("/etc/codex", "/etc/codex", r"C:\ProgramData\OpenAI\Codex"));
const GEMINI_DEFAULTS: Base = SystemFile(
    "GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
    system_path(
        "/etc/gemini-cli/system-defaults.json",
        "/Library/Application Support/GeminiCli/system-defaults.json",
        r"C:\ProgramData\gemini-cli\system-defaults.json",
    ),
);
const GEMINI_SYSTEM: Base = SystemFile(
    "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    system_path(
        "/etc/gemini-cli/settings.json",
        "/Library/Application Support/GeminiCli/settings.json",
        r"C:\ProgramData\gemini-cli\settings.json",
    ),
);

pub const CLAUDE_CODE: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "claude-code",
        name: "Claude Code",
        plain_json: true,
        user: &[(CLAUDE_HOME, ".claude.json")],
        managed: &[(CLAUDE_SYSTEM, "managed-mcp.json")],
        project: &[".mcp.json"],
        looks_above_repository: true,
        elsewhere: &["managed-mcp.json", ".claude-plugin/plugin.json"],
        tables: &[&["mcpServers"], &[]],
        variables: &[Form::PluginRoot, Form::BracedKeepingEmpty],
        unset: Unset::Literal,
        unset_in_maps: Unset::Literal,
        inherit: Inherit::BasicsIf("CLAUDE_CODE_MCP_ALLOWLIST_ENV"),
        ignores: &["cwd", "disabled", "envFile"],
        untyped_url: UntypedUrl::Skipped("add \"type\": \"http\""),
        timeout: Some(Timeout { least: 1000.0, ..MILLISECONDS }),
        ..PLAIN
    },
    unread: Some(CLAUDE_CODE_SETTINGS),
    aliases: &["claude"],
    client_info: &["claude-code"],
    tool_rules: &tool_rules::CLAUDE_CODE,
    start_timeout: Some(Duration::from_secs(30)),
    start_timeout_variable: Some("MCP_TIMEOUT"),
    session_variable: Some("CLAUDE_CODE_SESSION_ID"),
    managed_settings: &[
        (CLAUDE_SYSTEM, "managed-settings.json"),
        (CLAUDE_SYSTEM, "managed-settings.d/*.json"),
    ],
    hooks: Some(Hooks {
        file: Some(HookFile { base: CLAUDE_FOLDER, path: "settings.json", timeout: 5, shell: Either }),
        events: &[
            ("SessionStart", None),
            ("UserPromptSubmit", None),
            ("PreToolUse", Some("mcp__.*")),
            ("PostToolUse", None),
            ("PostToolUseFailure", None),
            ("Stop", None),
            ("SubagentStop", None),
            ("SessionEnd", None),
        ],
        ..NO_HOOKS
    }),
    results: ResultReading {
        drops_text: true,
        shows_text: false,
        error_text: Some(Cut { limit: 9500, kept_end: 4800 }),
        text: Some(Cut { limit: 40_000, kept_end: 0 }),
        structure: Some(Cut { limit: 40_000, kept_end: 0 }),
    },
    ..UNKNOWN
};

const CLAUDE_CODE_SETTINGS: Dialect = Dialect {
    id: "claude-code",
    name: "Claude Code",
    plain_json: true,
    user: &[(CLAUDE_FOLDER, "settings.json")],
    project: &[".claude/settings.json", ".claude/settings.local.json"],
    tables: &[],
    ..PLAIN
};

const CLAUDE_DESKTOP_FILE: &str = "Claude/claude_desktop_config.json";

pub const CLAUDE_DESKTOP: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "claude-desktop",
        name: "Claude Desktop",
        plain_json: true,
        user: &[(Packaged("Claude_*", CLAUDE_DESKTOP_FILE), CLAUDE_DESKTOP_FILE)],
        elsewhere: &["claude_desktop_config.json"],
        inherit: Inherit::Basics,
        untyped_url: UntypedUrl::Skipped(
            "add it as a connector, or as the command `rollcall wrap --url URL`",
        ),
        ..PLAIN
    },
    // Where the package has a file of its own, this one is hidden from it.
    unread: Some(Dialect {
        id: "claude-desktop",
        name: "Claude Desktop",
        user: &[(App, CLAUDE_DESKTOP_FILE)],
        tables: &[],
        ..PLAIN
    }),
    client_info: &["claude-ai"],
    tool_rules: &tool_rules::CLAUDE_DESKTOP,
    ..UNKNOWN
};

pub const CODEX: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "codex",
        name: "Codex",
        syntax: Syntax::Toml,
        user: &[(CODEX_FOLDER, "config.toml")],
        profiles: &[(CODEX_FOLDER, "*.config.toml")],
        defaults: &[(CODEX_SYSTEM, "config.toml")],
        project: &[".codex/config.toml"],
        elsewhere: &["config.toml"],
        merges_entries: true,
        tables: &[&["mcp_servers"]],
        inherit: Inherit::BasicsAndMore,
        ..PLAIN
    },
    client_info: &["codex"],
    managed_settings: &[(CODEX_SYSTEM, "requirements.toml")],
    tool_rules: &tool_rules::CODEX,
    start_timeout: Some(Duration::from_secs(30)),
    hooks: Some(Hooks {
        file: Some(HookFile { base: CODEX_FOLDER, path: "hooks.json", timeout: 5, shell: PowerShell }),
        events: &[("SessionStart", None), ("UserPromptSubmit", None), ("PostToolUse", None), ("Stop", None)],
        ..NO_HOOKS
    }),
    results: ResultReading {
        drops_text: true,
        shows_text: false,
        error_text: None,
        text: Some(Cut { limit: 11_000, kept_end: 0 }),
        structure: Some(Cut { limit: 11_000, kept_end: 4800 }),
    },
    lists_once: true,
    ..UNKNOWN
};

pub const CURSOR: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "cursor",
        name: "Cursor",
        user: &[(Home, ".cursor/mcp.json")],
        project: &[".cursor/mcp.json"],
        variables: &[Form::Editor, Form::Env],
        splits_command: true,
        ..PLAIN
    },
    client_info: &["cursor", "Cursor"],
    tool_rules: &tool_rules::CURSOR,
    hooks: Some(Hooks { events: &[("preCompact", None)], compaction_only: true, ..NO_HOOKS }),
    ..UNKNOWN
};

pub const VS_CODE: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "vscode",
        name: "VS Code",
        user: &[
            (App, "Code/User/mcp.json"),
            (App, "Code/User/settings.json"),
            (App, "Code - Insiders/User/mcp.json"),
        ],
        profiles: &[
            (App, "Code/User/profiles/*/mcp.json"),
            (App, "Code - Insiders/User/profiles/*/mcp.json"),
        ],
        project: &[".vscode/mcp.json", ".vscode/settings.json", "*.code-workspace"],
        elsewhere: &["VSCodium/User/mcp.json", "User/settings.json"],
        tables: &[&["servers"], &["mcp", "servers"], &["mcp.servers"], &["settings", "mcp", "servers"]],
        variables: &[Form::Editor, Form::Env, Form::Input],
        tilde: true,
        appends_path: true,
        ..PLAIN
    },
    aliases: &["vs-code"],
    client_info: &["Visual Studio Code"],
    tool_rules: &tool_rules::VS_CODE,
    hooks: Some(Hooks { events: &[("PreCompact", None)], compaction_only: true, ..NO_HOOKS }),
    results: ResultReading { drops_text: true, ..WHOLE_RESULT },
    ..UNKNOWN
};

pub const GEMINI: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "gemini",
        name: "Gemini CLI",
        checks_keys: true,
        user: &[(GEMINI_HOME, ".gemini/settings.json")],
        defaults: &[(GEMINI_DEFAULTS, "")],
        managed: &[(GEMINI_SYSTEM, "")],
        project: &[".gemini/settings.json"],
        elsewhere: &["gemini-extension.json"],
        variables: &[Form::PluginRoot, Form::Braced, Form::Bare],
        unset: Unset::Literal,
        unset_in_maps: Unset::Empty,
        inherit: Inherit::AllButSecrets,
        timeout: Some(Timeout { covers_start: true, ..MILLISECONDS }),
        ..PLAIN
    },
    aliases: &["gemini-cli"],
    client_info: &["gemini-cli"],
    tool_rules: &tool_rules::GEMINI_CLI,
    start_timeout: Some(Duration::from_secs(600)),
    hooks: Some(Hooks {
        file: Some(HookFile {
            base: GEMINI_HOME,
            path: ".gemini/settings.json",
            timeout: 5000,
            shell: PowerShell,
        }),
        events: &[
            ("SessionStart", None),
            ("BeforeAgent", None),
            ("AfterTool", None),
            ("PreCompress", None),
            ("AfterAgent", None),
            ("SessionEnd", None),
        ],
        // The cut itself is at 64 KiB.
        longest_tool_output: Some(55_000),
        ..NO_HOOKS
    }),
    results: ResultReading {
        shows_text: true,
        text: Some(Cut { limit: 60_000, kept_end: 0 }),
        ..WHOLE_RESULT
    },
    ..UNKNOWN
};

pub const OPENCODE: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "opencode",
        name: "opencode",
        user: &[(XDG, "opencode/opencode.json"), (XDG, "opencode/opencode.jsonc")],
        project: &[".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"],
        tables: &[&["mcp", "servers"], &["mcp"]],
        merges_entries: true,
        variables: &[Form::CurlyEnv, Form::CurlyFile],
        unset: Unset::Empty,
        unset_in_maps: Unset::Empty,
        timeout: Some(Timeout { covers_start: true, ..MILLISECONDS }),
        ..PLAIN
    },
    client_info: &["opencode"],
    results: ResultReading { shows_text: true, ..WHOLE_RESULT },
    ..UNKNOWN
};

pub const ZED: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "zed",
        name: "Zed",
        user: &[(XDG, "zed/settings.json"), (App, "Zed/settings.json")],
        project: &[".zed/settings.json"],
        tables: &[&["context_servers"]],
        timeout: Some(SECONDS),
        ..PLAIN
    },
    client_info: &["Zed"],
    ..UNKNOWN
};

pub const WINDSURF: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "windsurf",
        name: "Windsurf",
        user: &[(Home, ".codeium/windsurf/mcp_config.json")],
        elsewhere: &["windsurf/mcp_config.json", ".codeium/mcp_config.json"],
        variables: &[Form::Env, Form::File],
        ..PLAIN
    },
    client_info: &["windsurf", "Windsurf"],
    tool_rules: &tool_rules::WINDSURF,
    ..UNKNOWN
};

pub const CLINE: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "cline",
        name: "Cline",
        user: &[(App, "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json")],
        elsewhere: &["cline_mcp_settings.json"],
        variables: &[Form::Env],
        untyped_url: UntypedUrl::Sse,
        timeout: Some(SECONDS),
        ..PLAIN
    },
    client_info: &["Cline"],
    ..UNKNOWN
};

pub const ROO: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "roo",
        name: "Roo Code",
        user: &[(App, "Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json")],
        project: &[".roo/mcp.json"],
        elsewhere: &["rooveterinaryinc.roo-cline/settings/mcp_settings.json"],
        variables: &[Form::Editor, Form::Env],
        inherit: Inherit::Basics,
        timeout: Some(SECONDS),
        ..PLAIN
    },
    client_info: &["Roo Code"],
    ..UNKNOWN
};

pub const KIRO: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "kiro",
        name: "Kiro",
        user: &[(Home, ".kiro/settings/mcp.json")],
        project: &[".kiro/settings/mcp.json"],
        variables: &[Form::Braced],
        timeout: Some(MILLISECONDS),
        ..PLAIN
    },
    ..UNKNOWN
};

pub const COPILOT: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "copilot",
        name: "Copilot CLI",
        user: &[(Var("COPILOT_HOME", ".copilot"), "mcp-config.json")],
        project: &[".github/mcp.json", ".copilot/mcp-config.json"],
        tables: &[&["mcpServers"], &[]],
        variables: &[Form::Braced, Form::Bare],
        inherit: Inherit::Basics,
        timeout: Some(MILLISECONDS),
        allow_lists: &["tools"],
        ..PLAIN
    },
    ..UNKNOWN
};

pub const GOOSE: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "goose",
        name: "Goose",
        syntax: Syntax::Yaml,
        user: &[(XDG, "goose/config.yaml"), (App, "Block/goose/config/config.yaml")],
        tables: &[&["extensions"]],
        variables: &[Form::Braced],
        timeout: Some(SECONDS),
        ..PLAIN
    },
    ..UNKNOWN
};

pub const CONTINUE: AgentProfile = AgentProfile {
    dialect: Dialect {
        id: "continue",
        name: "Continue",
        syntax: Syntax::Yaml,
        user: &[(Home, ".continue/config.yaml"), (Home, ".continue/mcpServers/*.yaml")],
        project: &[".continue/mcpServers/*.yaml", ".continue/mcpServers/*.yml"],
        variables: &[Form::Secrets],
        ..PLAIN
    },
    ..UNKNOWN
};
