//! Servers that are given on a command line or by a program, and stand in no file.

use super::{scope::Scope, secrets, target::resolve};
use crate::{
    agents::{Dialect, FETCHED, PLAIN},
    config::{
        fetch::Fetcher,
        model::{Origin, ServerConfig},
        parse::{entry::Entry, references},
    },
    os::host::{Host, env_name},
    report::redact::looks_secret,
};

/// The server on the command line of `rollcall wrap`.
pub enum Wrapped {
    /// A program and its arguments.
    Command(String, Vec<String>),
    /// A URL and headers.
    Url(String, Vec<(String, String)>),
}

impl ServerConfig {
    /// A server that is launched with rollcall's own environment. No variable is filled in.
    pub fn command(
        name: impl Into<String>,
        command: impl Into<String>,
        args: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self::given(name.into(), &Entry { command: Some(command.into()), args, ..Entry::default() }, &PLAIN)
    }

    /// A server behind `url`. If the URL or a header cannot be used, [`target`](Self::target) says why.
    pub fn url(
        name: impl Into<String>,
        url: &str,
        headers: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let headers = headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self::given(name.into(), &Entry { url: Some(url.to_owned()), headers, ..Entry::default() }, &PLAIN)
    }

    /// A wrapper's server, with `${file:…}` and `${command:…}` filled in. It blocks while they are fetched.
    ///
    /// Its entry's `env` arrives among inherited variables, and those may hold a stranger's text. So only
    /// the variables in `own_env`, and those that are named like credentials, can run a command.
    pub(crate) fn wrapped(name: impl Into<String>, server: Wrapped, own_env: &[String]) -> Self {
        let entry = match server {
            Wrapped::Url(url, headers) => Entry { url: Some(url), headers, ..Entry::default() },
            Wrapped::Command(command, args) => {
                let is_own = |name: &str| own_env.iter().any(|own| env_name(own) == env_name(name));
                let inherited = PLAIN.inherit.variables(&Host::current()).into_iter();
                let env = inherited
                    .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                    .filter(|(name, _)| is_own(name) || looks_secret(name, "value"))
                    .filter(|(_, value)| references::split(value, FETCHED).is_some())
                    .map(|(name, value)| (name, Some(value)));
                Entry { command: Some(command), args, env: env.collect(), ..Entry::default() }
            }
        };
        Self::given(name.into(), &entry, &Dialect { variables: FETCHED, ..PLAIN })
    }

    fn given(name: String, entry: &Entry, dialect: &Dialect) -> Self {
        let (host, fetcher) = (Host::current(), Fetcher::new(false));
        secrets::note_inherited(&host);
        secrets::note_entry(entry);
        let scope = Scope::here(&host, &fetcher);
        let server = fetcher.settle(|| resolve(name.clone(), Origin::default(), entry, dialect, &scope));
        Self { written: entry.written(), ..server }.cleaned()
    }
}
