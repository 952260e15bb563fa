//! Every client's dialect, as data. Each says only how it differs from [`PLAIN`].

use std::time::Duration;

use super::{
    dialect::{
        Base::{self, App, Home, Var},
        Dialect, Syntax, Timeout, UntypedUrl,
    },
    environment::Inherit,
    variables::{Form, Unset},
};

/// In the order in which paths are matched and files are looked for.
pub const CLIENTS: &[&Dialect] = &[
    &CLAUDE_CODE,
    &CLAUDE_CODE_SETTINGS,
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

const SECONDS: Timeout = Timeout { unit: Duration::from_secs(1), least: 0.0, covers_start: false };
const MILLISECONDS: Timeout = Timeout { unit: Duration::from_millis(1), ..SECONDS };

/// An `mcpServers` file with no variables. Also the dialect of a server given on the command line.
pub const PLAIN: Dialect = Dialect {
    id: "rollcall",
    name: "rollcall",
    syntax: Syntax::Json,
    plain_json: false,
    user: &[],
    project: &[],
    elsewhere: &[],
    tables: &[&["mcpServers"]],
    variables: &[],
    unset: Unset::Missing,
    unset_in_maps: Unset::Missing,
    tilde: false,
    splits_command: false,
    inherit: Inherit::Everything,
    appends_path: false,
    starts_in_project: true,
    ignores: &[],
    untyped_url: UntypedUrl::Http,
    timeout: None,
    allow_lists: &[],
};

/// A file whose path names no client: whatever any client writes, where that has one meaning.
pub const GENERIC: Dialect = Dialect {
    tables: &[
        &["mcpServers"],
        &["servers"],
        &["mcp", "servers"],
        &["mcp.servers"],
        &["settings", "mcp", "servers"],
        &["context_servers"],
        &["mcp"],
        &[],
    ],
    variables: &[Form::Editor, Form::Braced, Form::Env, Form::Input, Form::CurlyEnv],
    starts_in_project: false,
    ..PLAIN
};

pub const GENERIC_TOML: Dialect =
    Dialect { syntax: Syntax::Toml, tables: &[&["mcpServers"], &["mcp_servers"]], ..GENERIC };

pub const GENERIC_YAML: Dialect = Dialect {
    syntax: Syntax::Yaml,
    tables: &[&["mcpServers"], &["mcp_servers"], &["extensions"]],
    ..GENERIC
};

pub const CLAUDE_CODE: Dialect = Dialect {
    id: "claude-code",
    name: "Claude Code",
    plain_json: true,
    user: &[(CLAUDE_HOME, ".claude.json")],
    project: &[".mcp.json"],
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
};

/// Where people often put servers, and Claude Code never looks for them.
const CLAUDE_CODE_SETTINGS: Dialect = Dialect {
    user: &[(Home, ".claude/settings.json")],
    project: &[".claude/settings.json", ".claude/settings.local.json"],
    elsewhere: &[],
    tables: &[],
    ..CLAUDE_CODE
};

pub const CLAUDE_DESKTOP: Dialect = Dialect {
    id: "claude-desktop",
    name: "Claude Desktop",
    plain_json: true,
    user: &[(App, "Claude/claude_desktop_config.json")],
    elsewhere: &["claude_desktop_config.json"],
    inherit: Inherit::Basics,
    untyped_url: UntypedUrl::Skipped("add it as a connector, or as the command `rollcall wrap --url URL`"),
    ..PLAIN
};

pub const CODEX: Dialect = Dialect {
    id: "codex",
    name: "Codex",
    syntax: Syntax::Toml,
    user: &[(CODEX_FOLDER, "config.toml")],
    project: &[".codex/config.toml"],
    tables: &[&["mcp_servers"]],
    inherit: Inherit::BasicsAndMore,
    ..PLAIN
};

pub const CURSOR: Dialect = Dialect {
    id: "cursor",
    name: "Cursor",
    user: &[(Home, ".cursor/mcp.json")],
    project: &[".cursor/mcp.json"],
    variables: &[Form::Editor, Form::Env],
    splits_command: true,
    ..PLAIN
};

pub const VS_CODE: Dialect = Dialect {
    id: "vscode",
    name: "VS Code",
    user: &[
        (App, "Code/User/mcp.json"),
        (App, "Code/User/settings.json"),
        (App, "Code - Insiders/User/mcp.json"),
    ],
    project: &[".vscode/mcp.json", ".vscode/settings.json", "*.code-workspace"],
    elsewhere: &["VSCodium/User/mcp.json", "User/settings.json"],
    tables: &[&["servers"], &["mcp", "servers"], &["mcp.servers"], &["settings", "mcp", "servers"]],
    variables: &[Form::Editor, Form::Env, Form::Input],
    tilde: true,
    appends_path: true,
    ..PLAIN
};

pub const GEMINI: Dialect = Dialect {
    id: "gemini",
    name: "Gemini CLI",
    user: &[(GEMINI_HOME, ".gemini/settings.json")],
    project: &[".gemini/settings.json"],
    elsewhere: &["gemini-extension.json"],
    variables: &[Form::PluginRoot, Form::Braced, Form::Bare],
    unset: Unset::Literal,
    unset_in_maps: Unset::Empty,
    inherit: Inherit::AllButSecrets,
    timeout: Some(Timeout { covers_start: true, ..MILLISECONDS }),
    ..PLAIN
};

pub const OPENCODE: Dialect = Dialect {
    id: "opencode",
    name: "opencode",
    user: &[(XDG, "opencode/opencode.json"), (XDG, "opencode/opencode.jsonc")],
    project: &[".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"],
    tables: &[&["mcp", "servers"], &["mcp"]],
    variables: &[Form::CurlyEnv, Form::CurlyFile],
    unset: Unset::Empty,
    unset_in_maps: Unset::Empty,
    timeout: Some(Timeout { covers_start: true, ..MILLISECONDS }),
    ..PLAIN
};

const ZED: Dialect = Dialect {
    id: "zed",
    name: "Zed",
    user: &[(XDG, "zed/settings.json"), (App, "Zed/settings.json")],
    project: &[".zed/settings.json"],
    tables: &[&["context_servers"]],
    timeout: Some(SECONDS),
    ..PLAIN
};

const WINDSURF: Dialect = Dialect {
    id: "windsurf",
    name: "Windsurf",
    user: &[(Home, ".codeium/windsurf/mcp_config.json")],
    elsewhere: &["windsurf/mcp_config.json", ".codeium/mcp_config.json"],
    variables: &[Form::Env, Form::File],
    ..PLAIN
};

const CLINE: Dialect = Dialect {
    id: "cline",
    name: "Cline",
    user: &[(App, "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json")],
    elsewhere: &["cline_mcp_settings.json"],
    variables: &[Form::Env],
    untyped_url: UntypedUrl::Sse,
    timeout: Some(SECONDS),
    ..PLAIN
};

const ROO: Dialect = Dialect {
    id: "roo",
    name: "Roo Code",
    user: &[(App, "Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json")],
    project: &[".roo/mcp.json"],
    elsewhere: &["rooveterinaryinc.roo-cline/settings/mcp_settings.json"],
    variables: &[Form::Editor, Form::Env],
    inherit: Inherit::Basics,
    timeout: Some(SECONDS),
    ..PLAIN
};

const KIRO: Dialect = Dialect {
    id: "kiro",
    name: "Kiro",
    user: &[(Home, ".kiro/settings/mcp.json")],
    project: &[".kiro/settings/mcp.json"],
    variables: &[Form::Braced],
    timeout: Some(MILLISECONDS),
    ..PLAIN
};

const COPILOT: Dialect = Dialect {
    id: "copilot",
    name: "Copilot CLI",
    user: &[(Home, ".copilot/mcp-config.json")],
    project: &[".github/mcp.json", ".copilot/mcp-config.json"],
    tables: &[&["mcpServers"], &[]],
    variables: &[Form::Braced, Form::Bare],
    inherit: Inherit::Basics,
    timeout: Some(MILLISECONDS),
    allow_lists: &["tools"],
    ..PLAIN
};

const GOOSE: Dialect = Dialect {
    id: "goose",
    name: "Goose",
    syntax: Syntax::Yaml,
    user: &[(XDG, "goose/config.yaml"), (App, "Block/goose/config/config.yaml")],
    tables: &[&["extensions"]],
    variables: &[Form::Braced],
    timeout: Some(SECONDS),
    ..PLAIN
};

pub const CONTINUE: Dialect = Dialect {
    id: "continue",
    name: "Continue",
    syntax: Syntax::Yaml,
    user: &[(Home, ".continue/config.yaml"), (Home, ".continue/mcpServers/*.yaml")],
    project: &[".continue/mcpServers/*.yaml", ".continue/mcpServers/*.yml"],
    variables: &[Form::Secrets],
    ..PLAIN
};
