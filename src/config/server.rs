//! Putting one server's config together.

use std::{fs, path::Path};

use super::{
    ConfigFile, Dialect, Host, Launch, Origin, ServerConfig, ServerOptions, Target, Written,
    entry::Entry,
    fields::Findings,
    invocation::Invocation,
    locate::Slot,
    options, secrets,
    switches::Switches,
    target::{self, Problem, Resolved},
    tree::{Flaw, Node},
    variables::Scope,
};
use crate::agents::PLAIN;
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
        let scope = Scope { host: &host, folder: &host.cwd, workspace: &host.cwd, inputs: &[] };
        let origin = Origin::default();
        let resolved = resolve(entry, &PLAIN, &scope, &origin);
        Self { written: entry.written(), ..Self::new(name, origin, resolved) }.cleaned()
    }

    /// An enabled server with no options. Its text is not [`cleaned`](Self::cleaned) yet.
    pub(super) fn new(name: String, origin: Origin, resolved: Result<Resolved, Failure>) -> Self {
        let (target, warnings, unset_variables) = match resolved {
            Ok(Resolved { target, warnings, unset }) => {
                (Ok(target), Vec::from_iter(warnings), Vec::from_iter(unset))
            }
            Err(failure) => (Err(failure), Vec::new(), Vec::new()),
        };
        let (options, written) = (ServerOptions::default(), Written::default());
        Self {
            name,
            origin,
            target,
            enabled: true,
            options,
            warnings,
            unset_variables,
            withheld: Vec::new(),
            written,
        }
    }

    /// Masks the secrets in what will be shown. It is the last step, for by then all are known.
    pub(super) fn cleaned(mut self) -> Self {
        let failure = self.target.as_mut().err().into_iter().flat_map(|it| [&mut it.message, &mut it.hint]);
        for text in failure.chain(&mut self.warnings) {
            *text = clean(text);
        }
        self.options.tools.know_names(&self.name, self.options.prefix.as_deref());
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

fn resolve(entry: &Entry, dialect: &Dialect, scope: &Scope, origin: &Origin) -> Result<Resolved, Failure> {
    target::resolve(entry, dialect, scope).map_err(|problem| match problem {
        Problem::Invalid(message) => invalid(message, origin),
        Problem::Unset { variable, message } => {
            let hint =
                format!("set {variable} in the environment, or write the value in its place ({origin})");
            failure(Cause::VariableUnset, message, hint)
        }
    })
}

/// A failure at stage `config`.
pub fn failure(cause: Cause, message: String, hint: String) -> Failure {
    Failure { message, hint, ..Failure::new(Stage::Config, cause, "") }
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
        let dialect = self.file.dialect;
        let mut findings = Findings::default();
        let entry = Entry::read(slot.node, dialect, &mut findings);
        entry.note_secrets();
        let mut options =
            options::read(slot.node, self.file, self.switches.tools_off(&slot.name), &mut findings);
        options::read_wrapper_flags(&entry.wrapper_flags, &mut options);
        let off = self.switches.off(&slot.name);
        let enabled = is_enabled(slot.node, &mut findings) && off.is_none();
        if slot.name.trim().is_empty() {
            findings.fail(slot.node.flaw("the server's name is empty"));
        }

        let origin = Origin { keys: slot.keys.clone(), ..self.origin(slot.node.at) };
        let resolved = self.resolve(slot, &entry, findings.fault, &origin);
        let mut server = ServerConfig {
            enabled,
            written: entry.written(),
            ..ServerConfig::new(slot.name.clone(), origin, resolved)
        };
        if !enabled {
            // Nobody needs to hear of the variables of a server that is off.
            server.warnings.clear();
            server.unset_variables.clear();
        }
        server.warnings = findings.warnings.into_iter().chain(off).chain(server.warnings).collect();
        if self.trusted {
            server.options = options;
        }
        self.end_loop(&mut server);
        server
    }

    /// No variable or file is read for an entry that is untrusted, misplaced or faulty.
    fn resolve(
        &self,
        slot: &Slot,
        entry: &Entry,
        fault: Option<Flaw>,
        origin: &Origin,
    ) -> Result<Resolved, Failure> {
        let Self { file, host, .. } = *self;
        if !self.trusted {
            let message =
                format!("{} was found in the project, and has not been confirmed", file.path.display());
            let hint = format!(
                "read it, then run `rollcall open` at a terminal, or name the file in the command ({origin})"
            );
            return Err(failure(Cause::NotTrusted, message, hint));
        }
        if let Some(unseen) = &slot.unseen {
            let hint = format!("move this server to where {} reads it ({origin})", file.dialect);
            return Err(failure(Cause::ConfigInvalid, unseen.clone(), hint));
        }
        if let Some(flaw) = fault {
            return Err(invalid(flaw.message, &self.origin(flaw.at)));
        }
        let workspace = slot.project.map_or_else(|| file.workspace(host), Path::to_owned);
        let inputs =
            [&["inputs"][..], &["mcp", "inputs"]].iter().find_map(|it| file.root.descend(it)?.list());
        let scope =
            Scope { host, folder: file.folder(), workspace: &workspace, inputs: inputs.unwrap_or_default() };
        resolve(entry, file.dialect, &scope, origin)
    }

    fn origin(&self, at: usize) -> Origin {
        Origin { client: self.client.map(str::to_owned), ..self.file.origin(at) }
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
        let finds_it = !self.file.dialect.is_generic() && args.iter().all(|arg| arg.starts_with('-'));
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
