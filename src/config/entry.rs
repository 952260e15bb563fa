//! One server's entry as it is written, in any client's spelling, with no variable filled in.

use super::{
    Dialect, OAuth, Written,
    dialect::UntypedUrl,
    invocation::{Invocation, values_of},
    keys::squash,
    secrets,
    target::parse_header,
    tree::{Flaw, Node, Value},
};

const COMMAND: &[&str] = &["command", "cmd"];
const URL: &[&str] = &["httpUrl", "url", "serverUrl", "uri"];
const TYPE: &[&str] = &["type", "transportType", "transport"];
const ENV: &[&str] = &["env", "environment", "envs"];
const PASSED: &[&str] = &["env_vars", "env_keys"];
const HEADERS: &[&str] = &["headers", "http_headers"];
/// Objects in which some clients nest an entry's keys.
const LAYERS: &[&str] = &["command", "transport", "requestOptions"];

/// The keys that this file reads.
pub const KEYS: &[&[&str]] = &[
    COMMAND,
    URL,
    TYPE,
    ENV,
    PASSED,
    HEADERS,
    &["args", "cwd", "envFile", "env_http_headers", "bearer_token_env_var", "oauth", "enabled", "disabled"],
];

/// How an entry says that its server is reached. After reading, it has a command or a URL and never both.
#[derive(Clone, Default)]
pub struct Entry {
    pub command: Option<String>,
    pub args: Vec<String>,
    /// A value of none removes an inherited variable.
    pub env: Vec<(String, Option<String>)>,
    /// Variables to pass on that the client would otherwise keep back.
    pub passed: Vec<String>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub sse: bool,
    pub headers: Vec<(String, String)>,
    /// Headers, and the variables that hold their values.
    pub header_variables: Vec<(String, String)>,
    pub bearer_variable: Option<String>,
    pub oauth: OAuth,
    /// The flags of the `rollcall wrap` that was looked through.
    pub wrapper_flags: Vec<String>,
}

/// What reading an entry turned up. Reading goes on past a fault, so that the rest can still be shown.
#[derive(Default)]
pub struct Findings {
    pub fault: Option<Flaw>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// Keeps the first fault.
    pub fn check<T>(&mut self, result: Result<T, Flaw>) -> Option<T> {
        result.map_err(|flaw| _ = self.fault.get_or_insert(flaw)).ok()
    }

    pub fn fail(&mut self, flaw: Flaw) {
        self.fault.get_or_insert(flaw);
    }
}

/// Whether `node` looks like a server's entry.
pub fn is_server(node: &Node) -> bool {
    let names_one = |(_, value): (_, &Node)| value.text().is_some() || value.texts().is_some();
    fields(node, COMMAND).chain(fields(node, URL)).any(names_one) || nested_path(node).is_some()
}

fn nested_path(entry: &Node) -> Option<&Node> {
    entry.descend(&["command", "path"])
}

/// Each of `keys` that the entry has, with its value.
fn fields<'a>(entry: &'a Node, keys: &'a [&'a str]) -> impl Iterator<Item = (&'a str, &'a Node)> {
    let layers = std::iter::once(entry).chain(LAYERS.iter().filter_map(|layer| entry.get(layer)));
    let found =
        layers.flat_map(move |layer| keys.iter().filter_map(move |&key| Some((key, layer.get(key)?))));
    found.filter(|(key, value)| !(LAYERS.contains(key) && value.is_map()))
}

impl Entry {
    pub fn read(node: &Node, dialect: &Dialect, findings: &mut Findings) -> Self {
        if !node.is_map() {
            findings.fail(node.flaw(format!("the entry must be an object, not {}", node.kind())));
            return Self::default();
        }
        let mut reader = Reader { node, findings };
        let (command, mut args) = reader.command();
        args.extend(reader.list(&["args"], Node::scalar));
        let mut entry = Self {
            command,
            args,
            env: reader.map(ENV),
            passed: reader.list(PASSED, |item| item.get("name").unwrap_or(item).text()),
            env_file: reader.text(&["envFile"]),
            cwd: reader.text(&["cwd"]),
            url: reader.text(URL),
            sse: false,
            wrapper_flags: Vec::new(),
            headers: reader.filled_map(HEADERS),
            header_variables: reader.filled_map(&["env_http_headers"]),
            bearer_variable: reader.text(&["bearer_token_env_var"]),
            oauth: node.get("oauth").map(|oauth| read_oauth(oauth, reader.findings)).unwrap_or_default(),
        };
        let kind = reader.text(TYPE);
        let chosen = entry.choose_transport(kind.as_deref(), dialect, &mut findings.warnings);
        findings.check(chosen.map_err(|message| node.flaw(message)));
        if entry.command.is_some() {
            entry.url = None;
        }
        entry.look_through_wrappers();
        entry
    }

    fn choose_transport(
        &mut self,
        kind: Option<&str>,
        dialect: &Dialect,
        warnings: &mut Vec<String>,
    ) -> Result<(), String> {
        let needs =
            |key: &str| format!("an entry of type \"{}\" needs a \"{key}\"", kind.unwrap_or_default());
        match (kind.map(squash).as_deref(), &self.command, &self.url) {
            (_, None, None) => return Err("the entry has neither a \"command\" nor a \"url\"".into()),
            (None, Some(_), Some(_)) => {
                return Err(
                    "the entry has both a \"command\" and a \"url\", and no \"type\" to choose".into()
                );
            }
            (None | Some("stdio" | "local" | "command"), Some(_), _) => {}
            (Some("stdio" | "local" | "command"), None, _) => return Err(needs("command")),
            (None, None, Some(_)) => match dialect.untyped_url {
                UntypedUrl::Http => {}
                UntypedUrl::Sse => self.sse = true,
                UntypedUrl::Skipped(fix) => warnings.push(format!("{dialect} skips this entry: {fix}")),
            },
            (
                Some(
                    remote @ ("http" | "https" | "streamablehttp" | "streamable" | "remote" | "url" | "sse"),
                ),
                _,
                url,
            ) => {
                url.as_ref().ok_or_else(|| needs("url"))?;
                (self.command, self.sse) = (None, remote == "sse");
            }
            (Some(_), ..) => {
                let kind = kind.unwrap_or_default();
                return Err(format!("the type \"{kind}\" is none of \"stdio\", \"http\" and \"sse\""));
            }
        }
        Ok(())
    }

    /// Makes an entry for `rollcall wrap` the entry of the server inside.
    fn look_through_wrappers(&mut self) {
        let (Some(outer), outer_args) = (self.command.take(), std::mem::take(&mut self.args)) else { return };
        let (mut command, mut args) = (outer.as_str(), outer_args.as_slice());
        while let Some(Invocation::WrapsCommand { flags, command: inner, args: rest }) =
            Invocation::of(command, args)
        {
            self.wrapper_flags.extend_from_slice(flags);
            (command, args) = (inner, rest);
        }
        if let Some(Invocation::WrapsUrl { flags, url }) = Invocation::of(command, args) {
            self.wrapper_flags.extend_from_slice(flags);
            self.url = Some(url.to_owned());
            self.headers = values_of("--header", flags).flat_map(parse_header).collect();
        } else {
            (self.command, self.args) = (Some(command.to_owned()), args.to_vec());
        }
    }

    pub fn note_secrets(&self) {
        secrets::note_command_line(self.command.as_deref().unwrap_or_default());
        secrets::note_args(&self.args);
        secrets::note("", self.url.as_deref().unwrap_or_default());
        secrets::note("client_secret", self.oauth.client_secret.as_deref().unwrap_or_default());
        for (name, value) in &self.env {
            secrets::note(name, value.as_deref().unwrap_or_default());
        }
        for (name, value) in &self.headers {
            secrets::note(name, value);
        }
    }

    pub fn written(&self) -> Written {
        let sorted = |mut names: Vec<String>| {
            names.sort();
            names.dedup();
            names
        };
        let env = self.env.iter().map(|(name, _)| name).chain(&self.passed).cloned();
        let headers = self.headers.iter().chain(&self.header_variables).map(|(name, _)| name.clone());
        let bearer = self.bearer_variable.iter().map(|_| "Authorization".to_owned());
        Written {
            command: self.command.clone(),
            args: self.args.clone(),
            url: self.url.clone(),
            env: sorted(env.collect()),
            headers: sorted(headers.chain(bearer).collect()),
        }
    }
}

fn read_oauth(node: &Node, findings: &mut Findings) -> OAuth {
    let mut reader = Reader { node, findings };
    let scopes = match fields(node, &["scopes", "scope"]).next().and_then(|(_, scopes)| scopes.text()) {
        Some(scopes) => scopes.split_whitespace().map(str::to_owned).collect(),
        None => reader.list(&["scopes", "scope"], Node::text),
    };
    let callback_port =
        reader.first(&["callbackPort"], "a port up to 65535", |port| port.scalar()?.parse().ok());
    let grants = "\"authorization_code\" or \"client_credentials\"";
    let client_credentials = reader.first(&["grant"], grants, |grant| match grant.text()? {
        "client_credentials" => Some(true),
        "authorization_code" => Some(false),
        _ => None,
    });
    OAuth {
        client_id: reader.text(&["clientId", "client_id"]),
        client_secret: reader.text(&["clientSecret", "client_secret"]),
        client_metadata_url: reader.text(&["clientMetadataUrl"]),
        scopes,
        callback_port,
        client_credentials: client_credentials.unwrap_or(false),
    }
}

/// Reads fields by any of their names, and records those of the wrong type.
struct Reader<'a> {
    node: &'a Node,
    findings: &'a mut Findings,
}

impl Reader<'_> {
    fn first<T>(&mut self, keys: &[&str], expected: &str, read: impl Fn(&Node) -> Option<T>) -> Option<T> {
        let (key, value) = fields(self.node, keys).next()?;
        self.findings.check(read(value).ok_or_else(|| value.flaw(format!("\"{key}\" must be {expected}"))))
    }

    /// A blank string counts as none: forms save the fields that were left empty.
    fn text(&mut self, keys: &[&str]) -> Option<String> {
        self.first(keys, "a string", |value| value.text().map(str::to_owned))
            .filter(|it| !it.trim().is_empty())
    }

    /// The program, and the arguments of a command that is a list.
    fn command(&mut self) -> (Option<String>, Vec<String>) {
        if let Some(path) = nested_path(self.node).and_then(Node::text) {
            return (Some(path.to_owned()), Vec::new());
        }
        if !fields(self.node, COMMAND).any(|(_, value)| value.list().is_some()) {
            return (self.text(COMMAND), Vec::new());
        }
        let mut words = self.list(COMMAND, Node::scalar).into_iter();
        (words.next(), words.collect())
    }

    fn list(&mut self, keys: &[&str], read: impl Fn(&Node) -> Option<&str>) -> Vec<String> {
        let Some((key, value)) = fields(self.node, keys).next() else { return Vec::new() };
        let items = self.findings.check(value.list().ok_or_else(|| value.must_be(key, "a list of strings")));
        let text = |item: &Node| {
            let flaw = || item.flaw(format!("\"{key}\" must hold strings, not {}", item.kind()));
            self.findings.check(read(item).map(str::to_owned).ok_or_else(flaw))
        };
        items.unwrap_or_default().iter().filter_map(text).collect()
    }

    fn map(&mut self, keys: &[&str]) -> Vec<(String, Option<String>)> {
        let mut pairs = Vec::new();
        for (key, map) in fields(self.node, keys) {
            // `"environment": "production"` is a remark, and PHP writes an empty object as `[]`.
            let is_harmless = key == "environment" || map.list().is_some_and(<[Node]>::is_empty);
            if !map.is_map() && !is_harmless {
                self.findings.fail(map.must_be(key, "an object of names and strings"));
            }
            for (name, value) in map.members() {
                if matches!(value.value, Value::List(_) | Value::Map(_)) {
                    self.findings.fail(value.must_be(&format!("{key}.{name}"), "a string"));
                }
                pairs.push((name.to_owned(), value.scalar().map(str::to_owned)));
            }
        }
        pairs
    }

    fn filled_map(&mut self, keys: &[&str]) -> Vec<(String, String)> {
        self.map(keys).into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}
