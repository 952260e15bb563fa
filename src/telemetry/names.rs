//! The names of spans and attributes. The MCP conventions are still in development, so all are here.

pub const DISCOVERY: &str = "mcp.discovery";
pub const ATTEMPT: &str = "mcp.server.discovery";
pub const INCIDENT: &str = "mcp.server.failure";

pub const METHOD: &str = "mcp.method.name";
pub const PROTOCOL: &str = "mcp.protocol.version";
pub const MCP_SESSION: &str = "mcp.session.id";
pub const URI: &str = "mcp.resource.uri";
pub const SERVER: &str = "mcp.server.name";
pub const STAGE: &str = "mcp.discovery.stage";
pub const OPERATION: &str = "gen_ai.operation.name";
pub const TOOL: &str = "gen_ai.tool.name";
pub const PROMPT: &str = "gen_ai.prompt.name";
pub const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
pub const RESULT: &str = "gen_ai.tool.call.result";
pub const REQUEST_ID: &str = "jsonrpc.request.id";
pub const STATUS_CODE: &str = "rpc.response.status_code";
pub const ERROR_TYPE: &str = "error.type";
pub const TRANSPORT: &str = "network.transport";
pub const NETWORK_PROTOCOL: &str = "network.protocol.name";
pub const NETWORK_VERSION: &str = "network.protocol.version";
pub const CLIENT_ADDRESS: &str = "client.address";
pub const CLIENT_PORT: &str = "client.port";
pub const SERVER_ADDRESS: &str = "server.address";
pub const SERVER_PORT: &str = "server.port";
pub const USER: &str = "user.id";
pub const OVERFLOW: &str = "otel.metric.overflow";

pub const SESSION: &str = "rollcall.session";
pub const REFUSAL: &str = "rollcall.refusal";
pub const ATTEMPT_NUMBER: &str = "rollcall.attempt";
pub const FINDING: &str = "rollcall.finding";
pub const WHY: &str = "rollcall.why";
pub const HINT: &str = "rollcall.hint";
pub const MESSAGE: &str = "rollcall.message";
pub const TOOL_COUNT: &str = "rollcall.tools.count";
pub const TOOLS_ADDED: &str = "rollcall.tools.added";
pub const TOOLS_REMOVED: &str = "rollcall.tools.removed";
pub const TOOLS_CHANGED: &str = "rollcall.tools.changed";
pub const MISSING: &str = "rollcall.servers.missing";
pub const UNFINISHED: &str = "rollcall.unfinished";
pub const STATE: &str = "rollcall.state";
pub const EVENT_KIND: &str = "rollcall.event.kind";
/// Followed by the name of a field of the evidence.
pub const EVIDENCE: &str = "rollcall.evidence.";
/// Followed by the guard's decision, in an event's name, or by the name of a detail.
pub const GUARD: &str = "rollcall.guard.";

/// Stands for every name that a client made up, which would otherwise be unbounded.
pub const OTHER: &str = "_OTHER";
pub const TOOLS_CALL: &str = "tools/call";
pub const RESOURCES_READ: &str = "resources/read";
pub const PROMPTS_GET: &str = "prompts/get";
