//! Recognising rollcall's own command line in an entry.

use std::{env, path::Path};

/// What an entry asks of rollcall.
#[derive(Debug, PartialEq)]
pub enum Invocation<'a> {
    /// `wrap … -- COMMAND ARGS…`
    WrapsCommand { flags: &'a [String], command: &'a str, args: &'a [String] },
    /// Any other `wrap`; [`remote`] reads its flags.
    WrapsRemote { flags: &'a [String] },
    /// `serve` or `open`, with the words that follow.
    ReadsConfigs(&'a [String]),
}

impl<'a> Invocation<'a> {
    pub fn of(command: &str, args: &'a [String]) -> Option<Self> {
        let subcommand = args.iter().position(|arg| matches!(arg.as_str(), "wrap" | "serve" | "open"))?;
        let is_wrapper = args[0] == "wrap" && values_of("--name", args).next().is_some();
        if !(is_rollcall(command) || is_wrapper && resembles_rollcall(command)) {
            return None;
        }
        let rest = &args[subcommand + 1..];
        if args[subcommand] != "wrap" {
            return Some(Self::ReadsConfigs(rest));
        }
        match rest.iter().position(|arg| arg == "--") {
            Some(dashes) => {
                let (command, args) = rest[dashes + 1..].split_first()?;
                Some(Self::WrapsCommand { flags: &rest[..dashes], command, args })
            }
            None => Some(Self::WrapsRemote { flags: rest }),
        }
    }

    /// The flags of `wrap`; none for another command.
    pub fn wrapper_flags(&self) -> &'a [String] {
        match self {
            Self::WrapsCommand { flags, .. } | Self::WrapsRemote { flags } => flags,
            Self::ReadsConfigs(_) => &[],
        }
    }
}

/// The URL and the headers that a wrapper's `flags` give, with `lookup` for the variables that they name.
pub fn remote(
    flags: &[String],
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<(String, Vec<(String, String)>), String> {
    let value = |variable: &str| {
        lookup(variable).ok_or_else(|| format!("the wrapper needs {variable}, which is not in its \"env\""))
    };
    let url = match values_of("--url-env", flags).next() {
        Some(variable) => value(variable)?,
        None => values_of("--url", flags).next().ok_or("the wrapper has no command and no URL")?.to_owned(),
    };
    let mut headers = values_of("--header", flags).map(parse_header).collect::<Result<Vec<_>, _>>()?;
    for header in values_of("--header-env", flags) {
        let (name, variable) = header.split_once('=').ok_or("--header-env takes NAME=VARIABLE")?;
        headers.push((name.to_owned(), value(variable)?));
    }
    Ok((url, headers))
}

/// Splits a header as `curl -H` takes it: `Name: value`.
pub fn parse_header(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once(':').ok_or("a header reads \"Name: value\"")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

/// Whether `command` names rollcall, by its usual name or as this very program.
pub fn is_rollcall(command: &str) -> bool {
    matches!(file_name(command), "rollcall" | "rollcall.exe")
        || env::current_exe().is_ok_and(|own| own == Path::new(command))
}

/// The same, or a copy under a name such as `rollcall-0.1`. That counts where the arguments are rollcall's too.
pub fn resembles_rollcall(command: &str) -> bool {
    file_name(command).contains("rollcall") || is_rollcall(command)
}

fn file_name(command: &str) -> &str {
    command.rsplit(['/', '\\']).next().unwrap_or(command)
}

/// The values of each `FLAG VALUE` and `FLAG=VALUE`.
pub fn values_of<'a>(flag: &str, args: &'a [String]) -> impl Iterator<Item = &'a str> {
    args.iter().enumerate().filter_map(move |(index, arg)| match arg.strip_prefix(flag)? {
        "" => args.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}
