//! From an entry as written to what is launched or dialled.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use percent_encoding::percent_decode_str;
use url::Url;

use super::{scope::Scope, secrets};
use crate::{
    agents::{Dialect, FETCHED, Form, Unset},
    config::{
        model::{LINEAGE, Launch, OAuth, OAuthResource, Origin, Remote, ServerConfig, Target, Tls},
        parse::{
            entry::Entry,
            env_file::assignments,
            references::{self, UNMISTAKABLE},
        },
    },
    os::host::env_name,
    report::{Cause, Failure, Stage, redact::register_secret},
};

/// Headers that describe one connection or message, and mean something else on the next.
const OF_ONE_HOP: [&str; 11] = [
    "accept",
    "accept-encoding",
    "connection",
    "expect",
    "host",
    "keep-alive",
    "last-event-id",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Why an entry gives no target.
enum Problem {
    Invalid(String),
    Unset {
        variable: String,
        message: String,
    },
    /// A file or a command that should give a value did not.
    Unfetched(String),
}

/// The server that `entry` gives when it is resolved as its client would.
pub fn resolve(
    name: String,
    origin: Origin,
    entry: &Entry,
    dialect: &Dialect,
    scope: &Scope,
) -> ServerConfig {
    // What a client passes on as written, a wrapper fills in.
    let forms = [dialect.variables, if entry.wrapper.is_empty() { &[] } else { FETCHED }].concat();
    let mut resolver = Resolver {
        name: &name,
        entry,
        dialect,
        scope,
        forms,
        is_partial: false,
        warnings: BTreeSet::new(),
        unset: BTreeSet::new(),
    };
    let target = match (&entry.command, &entry.url) {
        (Some(command), _) => resolver.launch(command).map(Target::Process),
        (None, url) => resolver.remote(url.as_deref().unwrap_or_default()).map(Target::Remote),
    };
    let target = target.map_err(|problem| match problem {
        Problem::Invalid(message) => invalid(message, &origin),
        Problem::Unset { variable, message } => {
            let hint =
                format!("set {variable} in the environment, or write the value in its place ({origin})");
            failure(Cause::VariableUnset, message, hint)
        }
        Problem::Unfetched(message) => {
            let hint = format!("make that available, or correct the entry ({origin})");
            failure(Cause::ConfigInvalid, message, hint)
        }
    });
    let mut server = ServerConfig::new(name.clone(), origin, target);
    if server.target.is_ok() {
        server.warnings.extend(resolver.warnings);
        server.unset_variables.extend(resolver.unset);
    }
    server
}

/// A failure at stage `config`. Its text is masked later, when all secrets are known.
pub fn failure(cause: Cause, message: String, hint: String) -> Failure {
    Failure { message, hint, ..Failure::new(Stage::Config, cause, "") }
}

pub fn invalid(message: String, origin: &Origin) -> Failure {
    failure(Cause::ConfigInvalid, message, format!("correct this server's entry ({origin})"))
}

struct Resolver<'a> {
    name: &'a str,
    entry: &'a Entry,
    dialect: &'a Dialect,
    scope: &'a Scope<'a>,
    forms: Vec<Form>,
    /// A secret has not been fetched, and its spelling stands in for it.
    is_partial: bool,
    warnings: BTreeSet<String>,
    unset: BTreeSet<String>,
}

impl<'a> Resolver<'a> {
    /// The folder that relative paths count from.
    fn base(&self) -> &'a Path {
        if self.dialect.starts_in_project { self.scope.workspace } else { self.scope.folder }
    }

    fn launch(&mut self, command: &str) -> Result<Launch, Problem> {
        // No stand-in for an unset variable makes a program's name.
        let mut command = self.word(command, "command", Unset::Missing)?;
        let args = self.entry.args.iter().map(|arg| self.word(arg, "args", self.dialect.unset));
        let mut args = args.collect::<Result<Vec<_>, _>>()?;
        if self.dialect.splits_command && !self.scope.workspace.join(&command).exists() {
            // A backslash is a Windows path's, and escapes nothing.
            let words = shell_words::split(&command.replace('\\', r"\\")).unwrap_or_default();
            if let Some((program, first_args)) = words.split_first() {
                (command, args) = (program.clone(), [first_args, &args].concat());
            }
        }
        secrets::note_args(&args);

        let base = self.base();
        let cwd = match &self.entry.cwd {
            Some(cwd) => Some(self.path(base, cwd, "cwd")?),
            None => (self.dialect.starts_in_project && base != self.scope.host.cwd).then(|| base.to_owned()),
        };
        let (env, own_env) = self.environment(base)?;
        Ok(Launch { command, args, env, own_env, cwd })
    }

    fn word(&mut self, text: &str, key: &str, unset: Unset) -> Result<String, Problem> {
        let word = self.fill(text, key, unset)?;
        Ok(if self.dialect.tilde { self.scope.host.expand_tilde(&word) } else { word })
    }

    fn path(&mut self, base: &Path, text: &str, key: &str) -> Result<PathBuf, Problem> {
        let path = self.fill(text, key, self.dialect.unset)?;
        Ok(base.join(self.scope.host.expand_tilde(&path)))
    }

    /// The process's whole environment, and the names in it that the entry sets.
    fn environment(&mut self, base: &Path) -> Result<(BTreeMap<OsString, OsString>, Vec<String>), Problem> {
        let host = self.scope.host;
        let mut env = self.dialect.inherit.variables(host);
        let mut own = Vec::new();
        for name in &self.entry.passed {
            match host.var(name) {
                Some(value) => own.push((name.clone(), value)),
                None => {
                    self.go_without(name, format!("the variable {name} is not set, so it is not passed on"))
                }
            }
        }
        if let Some(file) = &self.entry.env_file {
            let path = self.path(base, file, "envFile")?;
            own.extend(assignments(&self.scope.read(&path).map_err(Problem::Unfetched)?.unwrap_or_default()));
        }
        for (name, value) in &self.entry.env {
            let Some(value) = value else {
                env.remove(&env_name(name));
                own.retain(|(own, _)| own != name);
                continue;
            };
            match self.fill(value, &format!("env.{name}"), self.dialect.unset_in_maps) {
                Ok(value) => own.push((name.clone(), value)),
                Err(Problem::Unset { variable, message }) => {
                    self.go_without(&variable, format!("{message}, so that entry is left out"));
                }
                Err(problem) => return Err(problem),
            }
        }
        for (name, value) in &own {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(Problem::Invalid("a name in \"env\" is empty or holds \"=\"".to_owned()));
            }
            secrets::note_own(name, value);
            let (name, mut value) = (env_name(name), OsString::from(value));
            if let Some(inherited) = env.get(&name).filter(|_| self.dialect.appends_path && name == "PATH") {
                value = env::join_paths(env::split_paths(inherited).chain(env::split_paths(&value)))
                    .unwrap_or(value);
            }
            env.insert(name, value);
        }
        env.entry(LINEAGE.into()).or_insert_with(|| host.var(LINEAGE).unwrap_or("-".into()).into());
        Ok((env, own.into_iter().map(|(name, _)| name).collect::<BTreeSet<_>>().into_iter().collect()))
    }

    fn remote(&mut self, written: &str) -> Result<Remote, Problem> {
        let mut url = self.url(written)?;
        let mut headers = HeaderMap::new();
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let basic =
                format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair))));
            register_secret(&basic);
            add_header(&mut headers, AUTHORIZATION.as_str(), &basic)?;
            // These fail only for a URL without a host.
            let _ = url.set_username("");
            let _ = url.set_password(None);
        }
        for (name, value) in &self.entry.headers {
            let value = self.fill(value, &format!("headers.{name}"), self.dialect.unset_in_maps)?;
            add_header(&mut headers, name, &value)?;
        }
        let host = self.scope.host;
        let filled = |variable: &str| host.var(variable).filter(|value| !value.trim().is_empty());
        for (name, variable) in &self.entry.header_variables {
            match filled(variable) {
                Some(value) => add_header(&mut headers, name, &value)?,
                None => self.go_without(
                    variable,
                    format!("the variable {variable} is not set, so {name} is not sent"),
                ),
            }
        }
        if let Some(variable) = &self.entry.bearer_variable {
            let message = format!("the variable {variable} is not set (in \"bearer_token_env_var\")");
            let token = filled(variable).ok_or(Problem::Unset { variable: variable.clone(), message })?;
            add_header(&mut headers, AUTHORIZATION.as_str(), &format!("Bearer {}", token.trim()))?;
        }
        // The helper is told the URL, which is a stand-in until all has been fetched.
        if let Some(helper) = self.entry.headers_helper.as_ref().filter(|_| !self.is_partial) {
            // Claude Code connects all the same when the helper fails.
            let printed = self.scope.headers(helper, self.name, url.as_str()).unwrap_or_else(|reason| {
                self.warnings.insert(format!("the headers helper gave nothing: {reason}"));
                BTreeMap::new()
            });
            for (name, value) in printed {
                add_header(&mut headers, &name, &value)?;
            }
        }
        let forward_headers = self.entry.forward_headers.iter().map(|name| forwarded(name, &headers));
        let (forward_headers, oauth) = (forward_headers.collect::<Result<_, _>>()?, self.oauth()?);
        if oauth.exchange.is_some() && headers.contains_key(AUTHORIZATION) {
            return Err(Problem::Invalid(
                "the entry has both a token exchange and an Authorization header".into(),
            ));
        }
        Ok(Remote { url, headers, forward_headers, prefers_sse: self.entry.sse, oauth, tls: self.tls()? })
    }

    fn tls(&mut self) -> Result<Tls, Problem> {
        let base = self.base().to_owned();
        let [ca, certificate, key] = self
            .entry
            .tls
            .each_ref()
            .map(|path| path.as_ref().map(|path| self.path(&base, path, "tls")).transpose());
        Ok(Tls { ca: ca?, certificate: certificate?, key: key? })
    }

    fn url(&mut self, written: &str) -> Result<Url, Problem> {
        // A variable's spelling, or nothing, in the host's place would have some other host dialled.
        let origin_end = written.match_indices('/').nth(2).map_or(written.len(), |(at, _)| at);
        self.fill(&written[..origin_end], "url", Unset::Missing)?;
        let text = self.fill(written, "url", self.dialect.unset)?;
        secrets::note("", &text);
        let text = if self.is_partial { "https://unfetched.invalid".to_owned() } else { text };
        let fault = match Url::parse(text.trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
                "it must start with http:// or https://".into()
            }
            Err(error) => error.to_string(),
        };
        Err(Problem::Invalid(format!("the URL \"{text}\" cannot be used: {fault}")))
    }

    fn oauth(&mut self) -> Result<OAuth, Problem> {
        let mut oauth = self.entry.oauth.clone();
        for text in [&mut oauth.client_id, &mut oauth.client_secret, &mut oauth.client_metadata_url] {
            *text = text.take().map(|text| self.fill(&text, "oauth", Unset::Missing)).transpose()?;
        }
        if let OAuthResource::Named(resource) = &mut oauth.resource {
            *resource = self.fill(resource, "oauth", Unset::Missing)?;
        }
        oauth.metadata_url = self.entry.oauth_metadata_url.as_ref().map(|url| self.url(url)).transpose()?;
        if let Some(exchange) = &mut oauth.exchange {
            exchange.token_url = self.entry.oauth_token_url.as_ref().map(|url| self.url(url)).transpose()?;
            let audience = exchange.audience.take();
            exchange.audience = audience.map(|text| self.fill(&text, "oauth", Unset::Missing)).transpose()?;
        }
        if let Some(secret) = &oauth.client_secret {
            register_secret(secret);
        }
        Ok(oauth)
    }

    /// `text`, the value of `key`, with its variables filled in. What they stand for is not searched again.
    fn fill(&mut self, text: &str, key: &str, unset: Unset) -> Result<String, Problem> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, reference, after)) = references::split(rest, &self.forms) {
            self.warn_of_foreign(before, key);
            filled.push_str(before);
            rest = after;
            if matches!(reference.form, Form::File | Form::CurlyFile | Form::Command) {
                let from = if self.entry.wrapper.is_empty() { self.scope.folder } else { self.base() };
                let value = self.scope.fetch(&reference, from).map_err(Problem::Unfetched)?;
                self.is_partial |= value.is_none();
                filled.push_str(value.as_deref().unwrap_or(reference.spelling));
                continue;
            }
            if let Some(value) = self.scope.value(&reference) {
                filled.push_str(&value);
                continue;
            }
            if self.is_for_the_process(reference.name, key) && unset != Unset::Empty {
                filled.push_str(reference.spelling);
                continue;
            }
            let variable = reference.variable();
            let message = format!("{} (in \"{key}\")", reference.describe_unset());
            let (stand_in, outcome) = match unset {
                Unset::Missing => return Err(Problem::Unset { variable, message }),
                Unset::Literal => (reference.spelling, "keeps its spelling"),
                Unset::Empty => ("", "leaves it empty"),
            };
            filled.push_str(stand_in);
            self.go_without(&variable, format!("{message}; {} {outcome}", self.dialect));
        }
        self.warn_of_foreign(rest, key);
        filled.push_str(rest);
        if filled.contains('\0') {
            return Err(Problem::Invalid(format!("\"{key}\" holds a NUL character")));
        }
        Ok(filled)
    }

    /// Shells and `mcp-remote` fill in their own arguments, from what the entry's `env` gives them.
    fn is_for_the_process(&self, variable: &str, key: &str) -> bool {
        key == "args" && self.entry.env.iter().any(|(name, _)| name == variable)
    }

    fn warn_of_foreign(&mut self, text: &str, key: &str) {
        let Some((_, reference, _)) = references::split(text, UNMISTAKABLE) else { return };
        let is_script =
            key == "args" && self.entry.args.iter().any(|arg| matches!(arg.as_str(), "-c" | "-lc"));
        if !is_script && !self.is_for_the_process(reference.name, key) {
            let (dialect, spelling) = (self.dialect, reference.spelling);
            self.warnings
                .insert(format!("{dialect} does not fill in {spelling} (in \"{key}\"); it goes as written"));
        }
    }

    fn go_without(&mut self, variable: &str, warning: String) {
        self.unset.insert(variable.to_owned());
        self.warnings.insert(warning);
    }
}

/// A name in `forwardHeaders`, beside the entry's `own` headers.
fn forwarded(name: &str, own: &HeaderMap) -> Result<HeaderName, Problem> {
    let invalid = |why: &str| Problem::Invalid(format!("\"forwardHeaders\" has \"{name}\", {why}"));
    let parsed = HeaderName::try_from(name).map_err(|_| invalid("which is no header's name"))?;
    match parsed.as_str() {
        "authorization" | "proxy-authorization" => {
            Err(invalid("but a caller's own token is never passed on; use \"grant\": \"token_exchange\""))
        }
        name if OF_ONE_HOP.contains(&name) || name.starts_with("mcp-") || name.starts_with("content-") => {
            Err(invalid("which rollcall sets itself"))
        }
        _ if own.contains_key(&parsed) => Err(invalid("which the entry also sets")),
        _ => Ok(parsed),
    }
}

fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Problem> {
    secrets::note_own(name, value);
    let invalid = |what: &str| Problem::Invalid(format!("the header \"{name}\" {what}"));
    let parsed =
        HeaderName::try_from(name.trim()).map_err(|_| invalid("has a name that HTTP does not allow"))?;
    let mut value =
        HeaderValue::try_from(value.trim()).map_err(|_| invalid("has a control character in its value"))?;
    value.set_sensitive(true);
    headers.try_insert(parsed, value).map(drop).map_err(|_| invalid("is one too many"))
}
