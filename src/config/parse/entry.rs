//! One server's entry as it is written, in any client's spelling, with no variable filled in.

use super::{
    fields::{FieldReader, Remarks, fields},
    references,
    spelling::squash,
    tree::Node,
};
use crate::{
    agents::{Dialect, UntypedUrl},
    config::{
        invocation::{self, Invocation},
        model::{OAuth, OAuthResource, TokenExchange, Written},
    },
};

pub const COMMAND: &[&str] = &["command", "cmd"];
pub const URL: &[&str] = &["httpUrl", "url", "serverUrl", "uri"];
const TYPE: &[&str] = &["type", "transportType", "transport"];
pub const ENV: &[&str] = &["env", "environment", "envs"];
const PASSED: &[&str] = &["env_vars", "env_keys"];
pub const HEADERS: &[&str] = &["headers", "http_headers"];

pub const HEADERS_HELPER: &[&str] = &["headersHelper", "http_headers_helper"];
const GRANTS: [&str; 3] = ["authorization_code", "client_credentials", "token_exchange"];
const TLS: [&str; 3] = ["ca", "certificate", "key"];

/// The values of `type`, without their case and separators.
const LAUNCHED_TYPES: &[&str] = &["stdio", "local", "command"];
const REMOTE_TYPES: &[&str] = &["http", "https", "streamablehttp", "streamable", "remote", "url", "sse"];

/// The fault of an entry that is right for its client.
pub const WEBSOCKET: &str = "the WebSocket transport is not supported by rollcall";

/// The keys that this file reads.
pub const KEYS: &[&[&str]] = &[
    COMMAND,
    URL,
    TYPE,
    ENV,
    PASSED,
    HEADERS,
    HEADERS_HELPER,
    &[
        "args",
        "cwd",
        "envFile",
        "env_http_headers",
        "bearer_token_env_var",
        "forwardHeaders",
        "oauth",
        "oauth_resource",
        "tls",
        "enabled",
        "disabled",
    ],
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
    /// A shell command that prints more headers, as a JSON object.
    pub headers_helper: Option<String>,
    pub bearer_variable: Option<String>,
    pub forward_headers: Vec<String>,
    pub oauth: OAuth,
    pub oauth_token_url: Option<String>,
    pub oauth_metadata_url: Option<String>,
    /// The paths under `tls`, in the order of [`TLS`].
    pub tls: [Option<String>; 3],
    /// The command line of the `rollcall wrap` that was looked through; empty if there is none.
    pub wrapper: Vec<String>,
    /// The flags of the `rollcall wrap` that was looked through.
    pub wrapper_flags: Vec<String>,
}

/// Whether `node` looks like a server's entry.
pub fn is_server(node: &Node) -> bool {
    let names_one = |(_, value): (_, &Node)| value.text().is_some() || value.texts().is_some();
    fields(node, COMMAND).chain(fields(node, URL)).any(names_one) || nested_path(node).is_some()
}

fn nested_path(entry: &Node) -> Option<&Node> {
    entry.descend(&["command", "path"])
}

impl Entry {
    pub fn read(node: &Node, dialect: &Dialect, remarks: &mut Remarks) -> Self {
        if !node.is_map() {
            remarks.fail(node.flaw(format!("the entry must be an object, not {}", node.kind())));
            return Self::default();
        }
        let mut reader = FieldReader { node, remarks };
        let (command, mut args) = read_command(&mut reader);
        args.extend(reader.list(&["args"], Node::scalar));
        let mut entry = Self {
            command,
            args,
            env: reader.map(ENV),
            passed: reader.list(PASSED, |item| item.get("name").unwrap_or(item).text()),
            env_file: reader.text(&["envFile"]),
            cwd: reader.text(&["cwd"]),
            url: reader.text(URL),
            headers: reader.filled_map(HEADERS),
            header_variables: reader.filled_map(&["env_http_headers"]),
            headers_helper: reader.text(HEADERS_HELPER),
            bearer_variable: reader.text(&["bearer_token_env_var"]),
            oauth: node.get("oauth").map(|oauth| read_oauth(oauth, reader.remarks)).unwrap_or_default(),
            oauth_metadata_url: oauth_text(&mut reader, &["authServerMetadataUrl"]),
            oauth_token_url: oauth_text(&mut reader, &["tokenUrl", "tokenEndpoint"]),
            forward_headers: reader.list(&["forwardHeaders"], Node::text),
            tls: node.get("tls").map(|tls| read_tls(tls, reader.remarks)).unwrap_or_default(),
            ..Self::default()
        };
        if let Some(resource) = reader.text(&["oauth_resource"]) {
            entry.oauth.resource = OAuthResource::Named(resource);
        }
        let kind = reader.text(TYPE);
        if let Err(message) = entry.choose_transport(kind.as_deref(), dialect, &mut remarks.warnings) {
            remarks.fail(node.flaw(message));
        }
        if entry.command.is_some() {
            entry.url = None;
        }
        remarks.check(entry.look_through_wrappers().map_err(|message| node.flaw(message)));
        if entry.command.is_some() && (!entry.forward_headers.is_empty() || entry.oauth.exchange.is_some()) {
            remarks.fail(node.flaw("\"forwardHeaders\" and a token exchange need a \"url\""));
        }
        entry
    }

    fn choose_transport(
        &mut self,
        kind: Option<&str>,
        dialect: &Dialect,
        warnings: &mut Vec<String>,
    ) -> Result<(), String> {
        let spelled = kind.unwrap_or_default();
        let needs = |key: &str| format!("an entry of type \"{spelled}\" needs a \"{key}\"");
        match (kind.map(squash).as_deref(), &self.command, &self.url) {
            (_, None, None) => return Err("the entry has neither a \"command\" nor a \"url\"".into()),
            (None, Some(_), Some(_)) => {
                return Err(
                    "the entry has both a \"command\" and a \"url\", and no \"type\" to choose".into()
                );
            }
            (None, Some(_), None) => {}
            (None, None, Some(_)) => match dialect.untyped_url {
                UntypedUrl::Http => {}
                UntypedUrl::Sse => self.sse = true,
                UntypedUrl::Skipped(fix) => warnings.push(format!("{dialect} skips this entry: {fix}")),
            },
            (Some(kind), command, _) if LAUNCHED_TYPES.contains(&kind) => {
                command.as_ref().ok_or_else(|| needs("command"))?;
            }
            (Some(kind), _, url) if REMOTE_TYPES.contains(&kind) => {
                url.as_ref().ok_or_else(|| needs("url"))?;
                self.command = None;
                self.sse = kind == "sse";
            }
            (Some("ws" | "wss" | "websocket"), ..) => {
                return Err(WEBSOCKET.into());
            }
            _ => return Err(format!("the type \"{spelled}\" is none of \"stdio\", \"http\" and \"sse\"")),
        }
        Ok(())
    }

    /// Makes an entry for `rollcall wrap` the entry of the server inside.
    fn look_through_wrappers(&mut self) -> Result<(), String> {
        let (Some(outer), outer_args) = (self.command.take(), std::mem::take(&mut self.args)) else {
            return Ok(());
        };
        let (mut command, mut args) = (outer.as_str(), outer_args.as_slice());
        while let Some(Invocation::WrapsCommand { flags, command: inner, args: rest }) =
            Invocation::of(command, args)
        {
            self.wrapper_flags.extend_from_slice(flags);
            (command, args) = (inner, rest);
        }
        if let Some(Invocation::WrapsRemote { flags }) = Invocation::of(command, args) {
            self.wrapper_flags.extend_from_slice(flags);
            let own = |variable: &str| self.env.iter().rfind(|(name, _)| name == variable)?.1.clone();
            let (url, headers) = invocation::remote(flags, own)?;
            self.url = Some(url);
            self.headers.splice(0..0, headers);
        } else {
            (self.command, self.args) = (Some(command.to_owned()), args.to_vec());
        }
        if self.args != outer_args {
            self.wrapper = [vec![outer], outer_args].concat();
        }
        Ok(())
    }

    /// The environment variables that the entry reads or passes on.
    pub fn named_variables(&self, dialect: &Dialect) -> Vec<String> {
        let OAuth { client_id, client_secret, .. } = &self.oauth;
        let single = [&self.command, &self.url, &self.cwd, &self.env_file, client_id, client_secret];
        let env = self.env.iter().flat_map(|(_, value)| value);
        let texts = single
            .into_iter()
            .flatten()
            .chain(&self.args)
            .chain(env)
            .chain(self.headers.iter().map(|(_, it)| it));
        let read = texts.flat_map(|text| references::all(text, dialect.variables)).map(|it| it.variable());
        let passed =
            self.header_variables.iter().map(|(_, it)| it).chain(&self.bearer_variable).chain(&self.passed);
        read.chain(passed.cloned()).collect()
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
            is_wrapped: !self.wrapper.is_empty(),
            env: sorted(env.collect()),
            headers: sorted(headers.chain(bearer).collect()),
        }
    }
}

/// The program, and the arguments of a command that is a list.
fn read_command(reader: &mut FieldReader) -> (Option<String>, Vec<String>) {
    if let Some(path) = nested_path(reader.node).and_then(Node::text) {
        return (Some(path.to_owned()), Vec::new());
    }
    if !fields(reader.node, COMMAND).any(|(_, value)| value.list().is_some()) {
        return (reader.text(COMMAND), Vec::new());
    }
    let mut words = reader.list(COMMAND, Node::scalar).into_iter();
    (words.next(), words.collect())
}

fn oauth_text(reader: &mut FieldReader, keys: &[&str]) -> Option<String> {
    FieldReader { node: reader.node.get("oauth")?, remarks: reader.remarks }.text(keys)
}

fn read_oauth(node: &Node, remarks: &mut Remarks) -> OAuth {
    let mut reader = FieldReader { node, remarks };
    let scopes = match fields(node, &["scopes", "scope"]).next().and_then(|(_, scopes)| scopes.text()) {
        Some(scopes) => scopes.split_whitespace().map(str::to_owned).collect(),
        None => reader.list(&["scopes", "scope"], Node::text),
    };
    let callback_port =
        reader.first(&["callbackPort"], "a port up to 65535", |port| port.scalar()?.parse().ok());
    let grants = "\"authorization_code\", \"client_credentials\" or \"token_exchange\"";
    let grant = reader
        .first(&["grant"], grants, |grant| GRANTS.into_iter().find(|known| grant.text() == Some(known)));
    let exchange = (grant == Some("token_exchange")).then(|| TokenExchange {
        token_url: None,
        audience: reader.text(&["audience"]),
        subject_token_type: reader.text(&["subjectTokenType"]),
    });
    let resource = reader.first(&["resource"], "a URL, or false", |resource| match resource.bool() {
        Some(true) => Some(OAuthResource::Server),
        Some(false) => Some(OAuthResource::Omitted),
        None => resource.text().map(|text| OAuthResource::Named(text.to_owned())),
    });
    OAuth {
        resource: resource.unwrap_or_default(),
        assume_pkce: reader.first(&["assumePkce"], "true or false", Node::bool).unwrap_or(false),
        metadata_url: None,
        client_id: reader.text(&["clientId", "client_id"]),
        client_secret: reader.text(&["clientSecret", "client_secret"]),
        client_metadata_url: reader.text(&["clientMetadataUrl"]),
        scopes,
        callback_port,
        client_credentials: grant == Some("client_credentials"),
        exchange,
    }
}

fn read_tls(node: &Node, remarks: &mut Remarks) -> [Option<String>; 3] {
    if !node.is_map() {
        remarks.fail(node.must_be("tls", "an object"));
    }
    for (key, _) in node.members().into_iter().filter(|(key, _)| !TLS.contains(key)) {
        remarks
            .warnings
            .push(format!("\"tls.{key}\" is ignored; the keys are \"ca\", \"certificate\" and \"key\""));
    }
    let paths = TLS.map(|key| FieldReader { node, remarks }.text(&[key]));
    if let [_, None, Some(_)] = paths {
        remarks.fail(node.flaw("\"tls\" has a \"key\" and no \"certificate\""));
    }
    paths
}
