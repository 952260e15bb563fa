//! The environment that a client gives its servers.

use std::{collections::BTreeMap, ffi::OsString};

use super::Host;

/// Which of its own variables a client passes on.
#[derive(Clone, Copy)]
pub enum Inherit {
    Everything,
    /// The short list of the MCP SDKs.
    Basics,
    /// That list if this variable is `1`, else everything.
    BasicsIf(&'static str),
    /// That list, the locale, and where to find certificates.
    BasicsAndMore,
    /// Everything whose name does not suggest a credential.
    AllButSecrets,
}

const BASICS: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "COMSPEC",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "TMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]
};
const LOCALE_AND_TRUST: &[&str] = &["LANG", "LC_ALL", "TMPDIR", "TZ", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"];
const SECRET_WORDS: &[&str] =
    &["AUTH", "CERT", "CREDENTIAL", "CREDS", "KEY", "PASSWD", "PASSWORD", "PRIVATE", "SECRET", "TOKEN"];
const SECRET_NAMES: &[&str] = &["CLIENT_ID", "CONNECTION_STRING", "DATABASE_URL", "DB_URI"];

impl Inherit {
    /// The host's variables that a server is given. rollcall's own credentials never are.
    pub fn from(self, host: &Host) -> BTreeMap<OsString, OsString> {
        let passes = |name: &str| !is_rollcalls_secret(name) && self.passes(name, host);
        let passed = host.env.iter().filter(|(name, _)| passes(&name.to_string_lossy()));
        passed.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    fn passes(self, name: &str, host: &Host) -> bool {
        match self {
            Self::Everything => true,
            Self::Basics => BASICS.contains(&name),
            Self::BasicsIf(switch) => BASICS.contains(&name) || host.var(switch).as_deref() != Some("1"),
            Self::BasicsAndMore => BASICS.contains(&name) || LOCALE_AND_TRUST.contains(&name),
            Self::AllButSecrets => {
                let name = name.to_ascii_uppercase();
                !SECRET_NAMES.contains(&name.as_str()) && !SECRET_WORDS.iter().any(|word| name.contains(word))
            }
        }
    }
}

fn is_rollcalls_secret(name: &str) -> bool {
    name == "ROLLCALL_TOKEN" || name.starts_with("OTEL_EXPORTER_") && name.ends_with("HEADERS")
}

/// The assignments in an `envFile`, as editors read them. Rust's dotenv crates would expand the `$`
/// in a password and refuse a value with a space in it.
pub fn assignments(mut text: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    while !text.is_empty() {
        let line = text.split_inclusive('\n').next().unwrap_or(text);
        let mut end = line.len();
        if let Some((name, value)) = line.split_once('=').filter(|_| !line.trim_start().starts_with('#')) {
            let start = line.len() - value.trim_start().len();
            let quote = value.trim_start().chars().next().filter(|first| matches!(first, '"' | '\'' | '`'));
            // A quoted value may run over several lines.
            let value = match quote.and_then(|quote| text[start + 1..].split_once(quote)) {
                Some((quoted, after)) => {
                    end = text.len() - after.split_once('\n').map_or(0, |(_, rest)| rest.len());
                    if quote == Some('"') { quoted.replace("\\n", "\n") } else { quoted.to_owned() }
                }
                None => value.split(" #").next().unwrap_or(value).trim().to_owned(),
            };
            found.push((name.trim().trim_start_matches("export ").trim().to_owned(), value));
        }
        text = &text[end..];
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_env_file_is_read_as_editors_read_it() {
        let text = "# A=no\r\nexport B = two words # note\r\nC=pa$$w#rd\nD=\"one\nE=two\\n\" # x\nstray\nF=\nG='\\n'";
        let expected =
            [("B", "two words"), ("C", "pa$$w#rd"), ("D", "one\nE=two\n"), ("F", ""), ("G", "\\n")];
        assert_eq!(assignments(text), expected.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
}
