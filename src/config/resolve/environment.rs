//! The environment that a client gives its servers.

use std::{collections::BTreeMap, ffi::OsString};

use crate::{
    agents::Inherit,
    config::model::TOKEN_VARIABLE,
    os::host::{BASIC_VARIABLES, Host},
};

const LOCALE_AND_TRUST: &[&str] = &["LANG", "LC_ALL", "TMPDIR", "TZ", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"];
const SECRET_WORDS: &[&str] =
    &["AUTH", "CERT", "CREDENTIAL", "CREDS", "KEY", "PASSWD", "PASSWORD", "PRIVATE", "SECRET", "TOKEN"];
const SECRET_NAMES: &[&str] = &["CLIENT_ID", "CONNECTION_STRING", "DATABASE_URL", "DB_URI"];

impl Inherit {
    /// The host's variables that a server is given. rollcall's own credentials never are.
    pub(super) fn variables(self, host: &Host) -> BTreeMap<OsString, OsString> {
        let passes = |name: &str| !is_rollcalls_secret(name) && self.passes(name, host);
        let passed = host.env.iter().filter(|(name, _)| passes(&name.to_string_lossy()));
        passed.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    fn passes(self, name: &str, host: &Host) -> bool {
        match self {
            Self::Everything => true,
            Self::Basics => BASIC_VARIABLES.contains(&name),
            Self::BasicsIf(switch) => {
                BASIC_VARIABLES.contains(&name) || host.var(switch).as_deref() != Some("1")
            }
            Self::BasicsAndMore => BASIC_VARIABLES.contains(&name) || LOCALE_AND_TRUST.contains(&name),
            Self::AllButSecrets => {
                let name = name.to_ascii_uppercase();
                !SECRET_NAMES.contains(&name.as_str()) && !SECRET_WORDS.iter().any(|word| name.contains(word))
            }
        }
    }
}

fn is_rollcalls_secret(name: &str) -> bool {
    name == TOKEN_VARIABLE || name.starts_with("OTEL_EXPORTER_") && name.ends_with("HEADERS")
}
