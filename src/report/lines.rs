//! Tells the lines of a program's output that say what went wrong from stack frames, usage text and chatter.

use serde_json::Value;

/// What a line of output is, from the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A stack frame, quoted source, a dumped object, a banner.
    Noise,
    /// Part of a usage text.
    Usage,
    /// A log line that reports no trouble.
    Chatter,
    /// A warning, after which the program may have gone on.
    Warning,
    /// An error that gives no reason, such as "failed to start".
    Vague,
    /// A sentence about something that is wrong or wanted.
    Complaint,
    /// A line that is marked as an error.
    Error,
}

/// A line of output without its log prefix or frame.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    /// What it says.
    pub text: String,
    /// What it is.
    pub role: Role,
}

const COMPLAINTS: &[&str] = &[
    "error",
    "exception",
    "fatal",
    "panic",
    "fail",
    "cannot",
    "can't",
    "could not",
    "couldn't",
    "unable",
    "denied",
    "invalid",
    "missing",
    "not found",
    "not set",
    "not provided",
    "not defined",
    "not configured",
    "not a ",
    "no such",
    "not exist",
    "n't exist",
    "refused",
    "require",
    "please ",
    "must ",
    "unknown",
    "unrecognized",
    "unexpected",
    "unsupported",
    "unauthorized",
    "forbidden",
    "expired",
    "timed out",
    "no module",
    "already in use",
    "bad option",
    "not enough",
    "not installed",
    "not supported",
    "not available",
    "needs ",
    "need to",
    "not running",
    "not valid",
    "not allowed",
    "expected ",
];
/// A line made of these words alone says that something failed, and not what.
const EMPTY_WORDS: &[&str] = &[
    "a",
    "aborting",
    "above",
    "an",
    "application",
    "by",
    "code",
    "command",
    "config",
    "configuration",
    "details",
    "down",
    "during",
    "encountered",
    "err",
    "error",
    "errors",
    "exception",
    "exit",
    "exited",
    "exiting",
    "failed",
    "failure",
    "fatal",
    "input",
    "required",
    "zoderror",
    "fetch",
    "for",
    "in",
    "initialization",
    "initialize",
    "initializing",
    "invalid",
    "main",
    "mcp",
    "npm",
    "occurred",
    "process",
    "run",
    "running",
    "see",
    "server",
    "shutting",
    "start",
    "starting",
    "startup",
    "status",
    "the",
    "to",
    "typeerror",
    "uncaught",
    "unexpected",
    "unhandled",
    "validation",
    "while",
    "with",
];
const NOISE_STARTS: &[&str] = &[
    "Traceback (most",
    "Exception Group Traceback",
    "During handling of",
    "The above exception",
    "ExceptionGroup: ",
    "BaseExceptionGroup: ",
    "Node.js v",
    "Require stack",
    "node:internal",
    "goroutine ",
    "stack backtrace",
    "throw ",
    "note: run with",
    "(Use `node",
    "Try '",
    "For more information",
    "For further information",
    "created by ",
    "A complete log of",
    "npm notice",
    "exit status ",
    "Emitted 'error' event",
    "Run 'docker ",
    "See 'docker ",
];
const USAGE_STARTS: &[&str] =
    &["usage:", "usage of", "options:", "commands:", "flags:", "positionals:", "available commands:"];

/// Each of `lines`, in order.
pub fn read(lines: &[String]) -> Vec<Line> {
    let (mut in_usage, mut in_traceback, mut in_probe) = (false, false, false);
    let mut read: Vec<Line> = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let body = unframed(line);
        let (text, level) = without_prefix(body.trim());
        let is_indented = body.starts_with("  ");
        let is_pointed_at = lines.get(at + 1).is_some_and(|next| is_pointer(next));
        let lowercase = text.to_ascii_lowercase();
        let own = role_of(&text, level);
        in_usage |= USAGE_STARTS
            .iter()
            .any(|start| lowercase.starts_with(start) || lowercase == start[..start.len() - 1]);
        in_traceback =
            text.contains("Traceback (most") || in_traceback && (is_indented || line.starts_with(['│', '╰']));
        // Python's SDK answers the probe for the protocol's era with pages of validation errors.
        in_probe = text.contains("Failed to validate request")
            || in_probe && (is_indented || text.contains("Request."));
        let role = if in_traceback || in_probe || is_pointed_at || is_noise(&text, is_indented) {
            Role::Noise
        } else if in_usage
            && (is_indented
                || own < Role::Vague
                || line.starts_with('│') && text.starts_with(['-', '*'])
                || lowercase.starts_with("usage"))
        {
            Role::Usage
        } else {
            own
        };
        // A box drawn around an error ends the usage text, and makes an error of what it holds.
        let opens_error = |line: &String| line.starts_with('╭') && line.contains(" Error ");
        let is_boxed_error = at > 0 && opens_error(&lines[at - 1]);
        in_usage &= !is_boxed_error && role != Role::Error;
        read.push(Line { text, role: if is_boxed_error { Role::Error } else { role } });
    }
    read
}

/// Which of `lines` best says why the program failed. Of equals it is the last, since a program goes on
/// after the errors that do not end it.
pub fn deciding(lines: &[Line]) -> Option<usize> {
    let best = lines.iter().map(|line| line.role).max().filter(|&role| role > Role::Noise)?;
    let usage = lines.iter().position(|line| line.role == Role::Usage);
    let is_from_npm = |line: &Line| line.role == Role::Error && line.text.starts_with("npm ");
    match usage {
        Some(first) if best <= Role::Warning => Some(first),
        // What follows a complaint, or npm's first error, is mostly advice about it.
        _ if best == Role::Error && lines.iter().any(is_from_npm) => lines.iter().position(is_from_npm),
        _ if best == Role::Complaint => lines.iter().position(|line| line.role == best),
        _ => lines.iter().rposition(|line| line.role == best),
    }
}

/// The line at `at`, with the lines that finish its sentence.
pub fn sentence(lines: &[Line], at: usize) -> String {
    let mut text = lines[at].text.clone();
    let opens_a_list =
        text.ends_with([':', '[', '{']) || text.contains("validation error") || lines[at].role == Role::Vague;
    let rest = lines[at + 1..].iter().take(if opens_a_list { 4 } else { 0 });
    for line in rest.take_while(|line| line.role > Role::Usage) {
        text = format!("{text} {}", line.text.split(" [type=").next().unwrap_or_default());
    }
    text
}

/// At most `most` of the most telling of `lines`, in order, leaving out what `message` says already.
pub fn gist(lines: &[String], message: &str, most: usize) -> Vec<String> {
    let mut kept: Vec<(usize, Line)> = Vec::new();
    for (at, line) in read(lines).into_iter().enumerate() {
        let start =
            line.text.char_indices().nth(100).map_or(line.text.as_str(), |(end, _)| &line.text[..end]);
        if line.role > Role::Usage
            && !message.contains(start)
            && kept.iter().all(|(_, other)| other.text != line.text)
        {
            kept.push((at, line));
        }
    }
    kept.sort_by_key(|(at, line)| std::cmp::Reverse((line.role, *at)));
    kept.truncate(most);
    kept.sort_by_key(|(at, _)| *at);
    kept.into_iter().map(|(_, line)| line.text).collect()
}

fn role_of(text: &str, level: Option<Role>) -> Role {
    let lowercase = text.to_ascii_lowercase();
    // A path or a URL may have any word in it.
    let prose = lowercase.split(' ').filter(|word| !word.contains('/')).collect::<Vec<_>>().join(" ");
    let labels = || prose.split(": ").take(3).filter(|label| label.len() < prose.len());
    let is_labelled = |ends: &[&str]| {
        labels().any(|label| {
            ends.iter().any(|end| label.split(" [").next().is_some_and(|label| label.ends_with(end)))
        })
    };
    let is_marked = is_labelled(&["error", "exception", "fatal", "panic", "cause", "[cause]", "caused by"]);
    let is_vague = lowercase
        .split(|c: char| !c.is_alphabetic())
        .all(|word| word.is_empty() || EMPTY_WORDS.contains(&word));
    let complains = COMPLAINTS.iter().any(|sign| prose.contains(sign));
    match level {
        Some(Role::Error) | None if is_vague && complains => Role::Vague,
        Some(level) => level,
        None if is_labelled(&["warning", "warn"]) => Role::Warning,
        None if is_marked => Role::Error,
        None if complains => Role::Complaint,
        None => Role::Chatter,
    }
}

fn is_noise(text: &str, is_indented: bool) -> bool {
    let first = text.split(' ').next().unwrap_or_default();
    let ends_in_line_number = text.rsplit_once(':').is_some_and(|(_, number)| number.parse::<u32>().is_ok());
    let is_place = first == text && text.contains('/') && !text.starts_with("http") && ends_in_line_number;
    let is_member = is_indented && first.ends_with(':') && text.ends_with([',', '{', '[', '\'', ']'])
        || is_indented && matches!(first, "port:" | "errno:" | "code:");
    let is_go_frame = text.contains(".go:") && text.starts_with('/')
        || first.contains("(0x")
        || first.ends_with("()") && first == text;
    !text.contains(char::is_alphanumeric)
        || first == "at" && (is_indented || text.ends_with(')') || ends_in_line_number)
        || text.starts_with("File \"")
        || text.starts_with("- /")
        || text.starts_with('…')
        || text.starts_with("... ")
        || text.starts_with("+-")
        || text.starts_with(['╭', '╰'])
        || NOISE_STARTS.iter().any(|start| text.starts_with(start))
        || is_place
        || is_go_frame
        || is_member && first != "[cause]:"
}

/// The carets that runtimes put under a line of source.
fn is_pointer(line: &str) -> bool {
    line.contains('^') && unframed(line).chars().all(|c| matches!(c, '^' | '~' | ' '))
}

/// `line` without the bars of a drawn box or of Python's exception groups, or npm's prefix on a frame.
fn unframed(line: &str) -> &str {
    let barred =
        line.trim_start().strip_prefix(['│', '|', '║']).map(|rest| rest.strip_prefix(' ').unwrap_or(rest));
    let from_npm = line
        .strip_prefix("npm error")
        .filter(|rest| rest.starts_with("   ") || rest.len() < 3 || rest.starts_with(" A complete"));
    barred.or(from_npm).unwrap_or(line).trim_end_matches(['│', '║', ' '])
}

/// What a log line says after its time, process id and level, and the role that its level gives it.
fn without_prefix(line: &str) -> (String, Option<Role>) {
    if let Some(record) = from_json(line) {
        return record;
    }
    // A validator's report, printed as indented JSON or as an object.
    if let Some(message) = ["\"message\": ", "message: "].iter().find_map(|key| line.strip_prefix(key)) {
        return (
            message.trim_end_matches(',').trim_matches(['"', '\'']).replace("\\\"", "\""),
            Some(Role::Error),
        );
    }
    // Older releases of uv draw an error and its causes as a tree.
    if let Some(cause) = ["╰─▶ ", "├─▶ ", "× "].iter().find_map(|branch| line.strip_prefix(branch))
    {
        return (cause.to_owned(), Some(Role::Error));
    }
    let is_ornament = |c: char| c == ' ' || !c.is_ascii() && !c.is_alphanumeric() && !"…╭╰".contains(c);
    let (mut rest, mut level) = (line.trim_start_matches(is_ornament), None);
    if let Some(after) = rest.strip_prefix("npm ") {
        let mut words = after.split(' ');
        level = words.next().and_then(level_of);
        let is_detail = words
            .next()
            .is_some_and(|word| ["code", "errno", "syscall", "path", "dest", "command"].contains(&word));
        return (rest.to_owned(), level.map(|level| if is_detail { level.min(Role::Vague) } else { level }));
    }
    // Python's default format is `LEVEL:logger:message`.
    if let [name, logger, message] = rest.splitn(3, ':').collect::<Vec<_>>()[..]
        && let Some(level) = level_of(name).filter(|_| !logger.contains(' '))
    {
        return (message.trim().to_owned(), Some(level));
    }
    while let Some((word, after)) = rest.split_once(' ') {
        let bare = word
            .trim_start_matches("level=")
            .trim_start_matches("time=")
            .trim_matches(['[', ']', '(', ')', '"', '|', ':']);
        let is_stamp = bare.chars().all(|c| c.is_ascii_digit() || "-:/.,+TZ".contains(c))
            && (word.starts_with(['[', '('])
                || bare.contains([':', '-', '/']) && bare.len() > 4
                || bare.len() <= 1 && rest.len() < line.len());
        let is_logger = after.starts_with("- ") && rest.len() < line.len();
        match level_of(bare).filter(|_| word.starts_with(['[', 'l']) || !bare.contains(char::is_lowercase)) {
            Some(named) if level.is_none() => level = Some(named),
            _ if is_stamp || is_logger => {}
            _ => break,
        }
        rest = after.trim_start_matches(is_ornament);
    }
    (rest.to_owned(), level)
}

/// The message and the error of a structured log record.
fn from_json(line: &str) -> Option<(String, Option<Role>)> {
    let record: Value = serde_json::from_str(line.starts_with('{').then_some(line)?).ok()?;
    let level = ["level", "severity", "levelname"].iter().find_map(|key| match &record[key] {
        // Pino's and Bunyan's numbers.
        Value::Number(number) => {
            level_of(["info", "warn", "error"][number.as_u64()?.clamp(30, 50) as usize / 10 - 3])
        }
        name => level_of(name.as_str()?),
    })?;
    let parts =
        ["/msg", "/message", "/event", "/fields/message", "/error", "/err", "/error/message", "/err/message"];
    let said: Vec<&str> =
        parts.iter().filter_map(|part| record.pointer(part)?.as_str()?.lines().next()).collect();
    (!said.is_empty()).then(|| (super::redact::clean(&said.join(": ")), Some(level)))
}

fn level_of(word: &str) -> Option<Role> {
    match word.to_ascii_lowercase().as_str() {
        "error" | "err" | "err!" | "fatal" | "critical" | "panic" => Some(Role::Error),
        "warn" | "warning" => Some(Role::Warning),
        "info" | "debug" | "trace" | "notice" => Some(Role::Chatter),
        _ => None,
    }
}
