//! What each client, or the model behind it, takes of a list of tools.

use Flaw::*;

/// Something in a tool's schemas that one client refuses and another takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    /// A keyword of the input schema has a value that JSON Schema forbids.
    InvalidKeyword,
    /// A property has `"required": true` or `false`, as in draft 3.
    RequiredFlag,
    /// `items` is an array, as before draft 2020-12.
    TupleItems,
    /// An array does not say what it holds.
    ArrayWithoutItems,
    /// The input schema has `oneOf`, `anyOf` or `allOf` at its root.
    RootCombinator,
    /// A parameter's name is not 1 to 64 letters, digits, `_`, `.` and `-`.
    ParameterName,
    /// A `$ref` of the input schema leads nowhere.
    DanglingReference,
    /// A pattern of the input schema is not a JavaScript regular expression.
    InvalidPattern,
    /// Validators cannot compile the output schema.
    InvalidOutput,
    /// The output schema declares a dialect before 2020-12.
    OutputDialect,
}

impl Flaw {
    /// Who refuses it, in words.
    pub fn refusers(self) -> String {
        let clients = KNOWN.into_iter().chain([&UNKNOWN]).filter(|rules| rules.refuses.contains(&self));
        let clients: Vec<_> = clients.map(|rules| rules.client).collect();
        if clients.is_empty() { "strict validators".into() } else { clients.join(", ") }
    }
}

/// One client's limits.
#[derive(Debug, PartialEq)]
pub struct ToolRules {
    /// The client's name in warnings.
    pub client: &'static str,
    /// The flaws that cost a tool, the whole list or the model's request.
    pub refuses: &'static [Flaw],
    /// How many tools, of all servers together, reach its model.
    pub max_tools: Option<usize>,
    /// How many characters of a server's instructions reach its model.
    pub max_instructions: Option<usize>,
}

/// Any other client. Version 1 of the TypeScript SDK compiles each output schema while it lists, and fails the
/// whole list for one.
pub const UNKNOWN: ToolRules = ToolRules {
    client: "clients of the official SDKs",
    refuses: &[InvalidOutput],
    max_tools: None,
    max_instructions: None,
};

/// It leaves out a tool that the Anthropic API would refuse, and flattens a root combinator by itself.
pub const CLAUDE_CODE: ToolRules = ToolRules {
    client: "Claude Code",
    refuses: &[InvalidKeyword, RequiredFlag, TupleItems, ParameterName, InvalidOutput],
    max_instructions: Some(2048),
    ..UNKNOWN
};

/// It has the limits of the Anthropic API, and validates results by draft 2020-12 alone.
pub const CLAUDE_DESKTOP: ToolRules = ToolRules {
    client: "Claude Desktop",
    refuses: &[
        InvalidKeyword,
        RequiredFlag,
        TupleItems,
        RootCombinator,
        ParameterName,
        InvalidOutput,
        OutputDialect,
    ],
    ..UNKNOWN
};

/// It reads a schema into types of its own, and drops a tool that does not fit them.
pub const CODEX: ToolRules = ToolRules { client: "Codex", refuses: &[RequiredFlag, TupleItems], ..UNKNOWN };

/// It forgives any output schema. The Gemini API refuses the whole request for a reference that leads nowhere.
pub const GEMINI_CLI: ToolRules =
    ToolRules { client: "Gemini CLI", refuses: &[DanglingReference], max_tools: Some(512), ..UNKNOWN };

/// It fails the whole request for a schema that is not valid draft 7, and strips a root combinator by itself.
pub const VS_CODE: ToolRules = ToolRules {
    client: "VS Code",
    refuses: &[InvalidKeyword, RequiredFlag, ArrayWithoutItems],
    max_tools: Some(128),
    ..UNKNOWN
};

/// It serves models of several makers, whose APIs refuse these.
pub const CURSOR: ToolRules = ToolRules {
    client: "Cursor",
    refuses: &[RequiredFlag, TupleItems, ArrayWithoutItems, RootCombinator, InvalidOutput],
    max_tools: Some(40),
    ..UNKNOWN
};

/// It serves the same models as Cursor.
pub const WINDSURF: ToolRules = ToolRules { client: "Windsurf", max_tools: Some(100), ..CURSOR };

/// The clients whose limits are known.
pub const KNOWN: [&ToolRules; 7] =
    [&CLAUDE_CODE, &CLAUDE_DESKTOP, &CODEX, &GEMINI_CLI, &VS_CODE, &CURSOR, &WINDSURF];
