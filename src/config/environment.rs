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
    pub fn variables(self, host: &Host) -> BTreeMap<OsString, OsString> {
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
