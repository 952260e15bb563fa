//! Reads the usage texts of the common argument parsers.

use super::facts::find_all;

/// Words in the name of a subcommand that serves, the surest first.
const SERVING: &[&str] = &["stdio", "mcp", "serve", "start", "run"];

/// What the usage line wants between angle brackets, outside its optional parts.
pub fn positionals(text: &str) -> Option<String> {
    let usage = find_all(r"usage: ([^\n\[]*)", text).pop()?;
    Some(usage[usage.find('<')?..].trim().to_owned())
}

/// The subcommands that a usage text lists.
pub fn subcommands(text: &str) -> Vec<String> {
    let is_heading = |line: &&str| {
        line.to_ascii_lowercase().trim_matches(|c: char| !c.is_alphabetic()).ends_with("commands")
    };
    let listed = text
        .lines()
        .skip_while(|line| !is_heading(line))
        .skip(1)
        .take_while(|line| line.starts_with([' ', '│']));
    let listed: Vec<&str> = listed.map(|line| line.strip_prefix('│').unwrap_or(line)).collect();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let rows = listed.iter().filter(|line| indent(line) == indent(listed[0]));
    // Yargs puts the program's name before each.
    let names = rows.filter_map(|row| {
        row.trim()
            .split("  ")
            .next()?
            .split([' ', '|', ','])
            .take_while(|word| word.starts_with(char::is_alphabetic))
            .last()
    });
    // A usage line lists them as `{a,b} ...`, or as choices that follow no flag.
    let in_usage = find_all(
        r"\{([\w,-]+)\} \.\.\.|usage:[^\n]*?(?:\]|\s[\w./][\w./-]*) [\[<{]([\w-]+(?:[|,][\w-]+)+)",
        text,
    );
    names.chain(in_usage.iter().flat_map(|names| names.split([',', '|']))).map(str::to_owned).collect()
}

/// Those of `subcommands` that may serve MCP on stdio, the likeliest first.
pub fn serving(subcommands: &[String]) -> Vec<String> {
    let others = ["http", "sse", "install", "config", "stop", "list", "test", "setup"];
    let fitting = subcommands.iter().filter(|name| !others.iter().any(|other| name.contains(other)));
    let mut ranked: Vec<_> = fitting
        .filter_map(|name| Some((SERVING.iter().position(|word| name.contains(word))?, name.len(), name)))
        .collect();
    ranked.sort();
    ranked.into_iter().map(|(.., name)| name.clone()).collect()
}

/// The long flags that `text` names, each once.
pub fn flags_in(text: &str) -> Vec<String> {
    let mut flags: Vec<String> = Vec::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_')) {
        if word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic))
            && !flags.iter().any(|flag| flag == word)
        {
            flags.push(word.to_owned());
        }
    }
    flags
}

/// The flags that Go's own parser lists, as `  -name type`. It takes them with two dashes as well.
pub fn go_flags(text: &str) -> Vec<String> {
    let names = find_all(r"(?m)^\x20\x20-([a-z][\w.-]+)(?:\x20\w+)?$", text);
    names.iter().map(|name| format!("--{name}")).collect()
}
