//! Putting one server's config together.

use std::{fs, path::Path};

use super::{
    ConfigFile, Dialect, Host, Launch, Origin, ServerConfig, ServerOptions, Target, Written,
    dialects::{GENERIC, PLAIN},
    entry::{Entry, Findings},
    invocation::Invocation,
    locate::Slot,
    options, secrets,
    switches::Switches,
    target::{Problem, Resolver},
    tree::Node,
    variables::Scope,
};
use crate::report::{
    Cause, Failure, Stage,
    redact::{MASK, clean},
};

/// Holds a mark of each entry through which this process was launched, to end loops of gateways.
const LINEAGE: &str = "ROLLCALL_LINEAGE";

impl ServerConfig {
    /// A server that is launched with rollcall's own environment. No variable is filled in.
    pub fn command(
        name: impl Into<String>,
        command: impl Into<String>,
        args: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self::given(name.into(), &Entry { command: Some(command.into()), args, ..Entry::default() })
    }

    /// A server behind `url`. If the URL or a header cannot be used, [`target`](Self::target) says why.
    pub fn url(
        name: impl Into<String>,
        url: &str,
        headers: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let headers = headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self::given(name.into(), &Entry { url: Some(url.to_owned()), headers, ..Entry::default() })
    }

    fn given(name: String, entry: &Entry) -> Self {
        let host = Host::current();
        secrets::note_inherited(&host);
        entry.note_secrets();
        let mut server = Self::unusable(name, Origin::default(), Cause::ConfigInvalid, "", "");
        server.written = entry.written();
        server.resolve(
            entry,
            &PLAIN,
            &Scope { host: &host, folder: &host.cwd, workspace: &host.cwd, inputs: &[] },
        );
        server.cleaned()
    }

    /// A server that fails at stage `config`. Its text is not [`cleaned`](Self::cleaned) yet.
    pub(super) fn unusable(name: String, origin: Origin, cause: Cause, message: &str, hint: &str) -> Self {
        Self {
            name,
            origin,
            target: Err(failure(cause, message.to_owned(), hint.to_owned())),
            enabled: true,
            options: ServerOptions::default(),
            warnings: Vec::new(),
            unset_variables: Vec::new(),
            written: Written::default(),
        }
    }

    fn resolve(&mut self, entry: &Entry, dialect: &Dialect, scope: &Scope) {
        let mut resolver = Resolver::new(entry, dialect, scope);
        let origin = &self.origin;
        self.target = resolver.target().map_err(|problem| match problem {
            Problem::Invalid(message) => invalid(message, origin),
            Problem::Unset { variable, message } => {
                let hint =
                    format!("set {variable} in the environment, or write the value in its place ({origin})");
                failure(Cause::VariableUnset, message, hint)
            }
        });
        if self.enabled && self.target.is_ok() {
            self.warnings.extend(resolver.warnings);
            self.unset_variables.extend(resolver.unset);
        }
    }

    /// Masks the secrets in what will be shown. It is the last step, for by then all are known.
    pub(super) fn cleaned(mut self) -> Self {
        let failure = self.target.as_mut().err().into_iter().flat_map(|it| [&mut it.message, &mut it.hint]);
        for text in failure.chain(&mut self.warnings) {
            *text = clean(text);
        }
        Self { written: self.written.masked(), ..self }
    }
}

impl Written {
    /// With the secrets known by now as `***`. What holds none stays to the letter, line breaks included.
    pub(crate) fn masked(mut self) -> Self {
        let Self { command, args, url, env, headers } = &mut self;
        for text in command.iter_mut().chain(args).chain(url).chain(env).chain(headers) {
            let cleaned = clean(text);
            if cleaned.contains(MASK) {
                *text = cleaned;
            }
        }
        self
    }
}

fn failure(cause: Cause, message: String, hint: String) -> Failure {
    Failure { stage: Stage::Config, cause, message, hint, evidence: Box::default() }
}

fn invalid(message: String, origin: &Origin) -> Failure {
    failure(Cause::ConfigInvalid, message, format!("correct this server's entry ({origin})"))
}

/// Reads the entries of one file.
pub struct EntryReader<'a> {
    pub file: &'a ConfigFile,
    pub host: &'a Host,
    pub switches: &'a Switches,
    /// The client to report the servers under.
    pub client: Option<&'a str>,
    pub trusted: bool,
}

impl EntryReader<'_> {
    pub fn read(&self, slot: &Slot) -> ServerConfig {
        let Self { file, host, .. } = *self;
        let mut findings = Findings::default();
        let entry = Entry::read(slot.node, file.dialect, &mut findings);
        entry.note_secrets();
        let options =
            options::read(slot.node, file.dialect, self.switches.tools_off(&slot.name), &mut findings);
        let enabled = is_enabled(slot.node, &mut findings);
        let off = self.switches.off(&slot.name);
        if slot.name.trim().is_empty() {
            findings.fail(slot.node.flaw("the server's name is empty"));
        }

        let origin = self.origin(slot.node.at);
        let message = format!("{} was found in the project, and has not been confirmed", file.path.display());
        let hint = format!(
            "read it, then run `rollcall open` at a terminal, or name the file in the command ({origin})"
        );
        let mut server = ServerConfig {
            enabled: enabled && off.is_none(),
            warnings: findings.warnings.into_iter().chain(off).collect(),
            written: entry.written(),
            ..ServerConfig::unusable(slot.name.clone(), origin, Cause::NotTrusted, &message, &hint)
        };
        if !self.trusted {
            return server;
        }
        server.options = options;
        options::read_wrapper_flags(&entry.wrapper_flags, &mut server.options);
        if let Some(unseen) = &slot.unseen {
            let hint = format!("move this server to where {} reads it ({})", file.dialect, server.origin);
            server.target = Err(failure(Cause::ConfigInvalid, unseen.clone(), hint));
        } else if let Some(flaw) = findings.fault {
            server.target = Err(invalid(flaw.message, &self.origin(flaw.at)));
        } else {
            let workspace = slot.project.map_or_else(|| file.workspace(host), Path::to_owned);
            let inputs =
                [&["inputs"][..], &["mcp", "inputs"]].iter().find_map(|it| file.root.descend(it)?.list());
            let inputs = inputs.unwrap_or_default();
            server.resolve(
                &entry,
                file.dialect,
                &Scope { host, folder: file.folder(), workspace: &workspace, inputs },
            );
            self.end_loop(&mut server);
        }
        server
    }

    fn origin(&self, at: usize) -> Origin {
        Origin {
            place: Some((self.file.path.clone(), self.file.line(at))),
            client: self.client.map(str::to_owned),
        }
    }

    /// Switches off an entry that would start a gateway that starts the same entry again.
    fn end_loop(&self, server: &mut ServerConfig) {
        let Ok(Target::Process(launch)) = &mut server.target else { return };
        // The mark catches what the command line hides: a script, or a way back through a second file.
        let identity = format!("{:?}", (&server.name, &server.written.command, &server.written.args));
        let mark = format!("{:08x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes()) as u32);
        let lineage = self.host.var(LINEAGE).unwrap_or_default();
        if lineage.contains(&mark) || self.reads_this_file(launch) {
            server.enabled = false;
            server
                .warnings
                .push("not started: this entry runs rollcall on the config that it stands in".to_owned());
        }
        launch.env.insert(LINEAGE.into(), format!("{lineage} {mark}").trim_start().into());
    }

    fn reads_this_file(&self, launch: &Launch) -> bool {
        let Some(Invocation::ReadsConfigs(args)) = Invocation::of(&launch.command, &launch.args) else {
            return false;
        };
        let cwd = launch.cwd.as_ref().unwrap_or(&self.host.cwd);
        let this_file = fs::canonicalize(&self.file.absolute).ok();
        let names_it =
            args.iter().any(|arg| this_file.is_some() && fs::canonicalize(cwd.join(arg)).ok() == this_file);
        let finds_it = *self.file.dialect != GENERIC && args.iter().all(|arg| arg.starts_with('-'));
        names_it || finds_it
    }
}

fn is_enabled(entry: &Node, findings: &mut Findings) -> bool {
    let mut flag = |key: &str| {
        let value = entry.get(key)?;
        let flag = value.scalar().and_then(|text| text.parse().ok());
        findings.check(flag.ok_or_else(|| value.must_be(key, "true or false")))
    };
    flag("disabled") != Some(true) && flag("enabled") != Some(false)
}
