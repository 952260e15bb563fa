//! Working out each file's new text. Every file is planned before any is written.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use super::{
    entries::{Place, places},
    hooks::{self, Hooked},
    layers,
    memory::Memory,
    policy::Policy,
    program, sharing,
    wrapping::{self, Wrapper},
};
use crate::{
    agents::AgentProfile,
    config::{
        ConfigError, Host, Written,
        edit::{EntryEditor, UserFile},
        secrets,
    },
    os::files::Replaced,
    state::StateDir,
};

/// How often a file is planned anew because another program has saved it in the meantime.
const ATTEMPTS: usize = 20;

#[derive(Clone, Copy)]
pub enum Direction {
    Install { remote: bool, hooks: bool, shared: bool },
    Uninstall,
}

/// What is asked for one client.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub agent: &'static AgentProfile,
    pub direction: Direction,
    /// The project's files are changed too.
    pub project: bool,
    pub host: &'a Host,
}

pub enum Change {
    Entry {
        name: String,
        before: Box<Written>,
        after: Box<Written>,
    },
    /// A server that is not shared, since it keeps `state` for one conversation.
    KeptApart {
        name: String,
        state: &'static str,
    },
    HooksAdded(Hooked),
    HooksRemoved(Hooked),
    Left {
        what: String,
        why: String,
    },
}

/// What is to become of one file.
pub struct Plan {
    pub changes: Vec<Change>,
    role: Role,
    file: UserFile,
    /// None if the file is to go, since `install` created it and nothing else is in it.
    text: Option<String>,
    memory: Memory,
}

/// What a file is to its client.
#[derive(Clone)]
enum Role {
    User,
    HooksOnly,
    /// With the project's root.
    Project(PathBuf),
}

impl Plan {
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn changes_file(&self) -> bool {
        self.changes.iter().any(|change| !matches!(change, Change::Left { .. }))
    }
}

impl Job<'_> {
    /// Whether the client has a file here.
    pub fn finds_client(&self) -> bool {
        let dialect = &self.agent.dialect;
        !dialect.user_files(self.host).is_empty()
            || self.hook_file().is_some_and(|file| file.exists())
            || self.project && self.host.project_folders().any(|it| !dialect.project_files(it).is_empty())
    }

    /// A plan for each of the client's files.
    pub fn plans(&self) -> Result<Vec<Plan>, ConfigError> {
        let dialect = &self.agent.dialect;
        let users = [dialect.user_files(self.host), dialect.profile_files(self.host)].concat();
        let mut plans =
            users.iter().map(|path| self.plan(path, Role::User)).collect::<Result<Vec<_>, _>>()?;
        if let Some(path) = self.hook_file().filter(|path| !users.contains(path)) {
            plans.push(self.plan(&path, Role::HooksOnly)?);
        }
        let is_users = |path: &PathBuf| {
            users.iter().any(|user| fs::canonicalize(user).ok() == fs::canonicalize(path).ok())
        };
        for root in self.host.project_folders() {
            for path in dialect.project_files(root).iter().filter(|path| !is_users(path)) {
                match self.plan(path, Role::Project(root.to_owned())) {
                    planned if self.project => plans.push(planned?),
                    Ok(plan) if plan.changes_file() => {
                        let why = "it is the project's, and may be shared (--project changes it)".to_owned();
                        plans.push(Plan {
                            changes: vec![Change::Left { what: "this file".into(), why }],
                            ..plan
                        });
                    }
                    // Nobody asked about this file, and `open` reports what is wrong with it.
                    _ => {}
                }
            }
        }
        Ok(plans)
    }

    /// Writes the plan's file. If the client has saved it since, the change is made to what it saved.
    pub fn carry_out(&self, mut plan: Plan) -> io::Result<()> {
        for _ in 0..ATTEMPTS {
            if !plan.changes_file() {
                return Ok(());
            }
            // The memory is there whenever the file needs it, even if this fails halfway.
            if matches!(self.direction, Direction::Install { .. }) {
                plan.memory.keep(plan.path())?;
            }
            if plan.file.replace(plan.text.as_deref(), self.host)? == Replaced::Yes {
                return plan.memory.keep(plan.path());
            }
            plan = self.plan(plan.path(), plan.role.clone()).map_err(io::Error::other)?;
        }
        let path = plan.path().display();
        Err(io::Error::other(format!("another program keeps saving {path}; close it, and try again")))
    }

    fn hook_file(&self) -> Option<PathBuf> {
        let is_wanted = !matches!(self.direction, Direction::Install { hooks: false, .. });
        self.agent.hooks.as_ref()?.file.as_ref()?.locate(self.host).filter(|_| is_wanted)
    }

    fn plan(&self, path: &Path, role: Role) -> Result<Plan, ConfigError> {
        let error = |message: String| ConfigError::new(path, None, message);
        let program = program::name(matches!(role, Role::Project(_)), self.host)
            .map_err(|cause| error(cause.to_string()))?;
        let file = UserFile::read(path, self.host)?;
        let mut plan = Plan { changes: Vec::new(), role, file, text: None, memory: Memory::of(path) };
        if !matches!(plan.role, Role::HooksOnly) {
            self.edit_entries(&mut plan, &program);
        }
        let (exists, document, memory) = (plan.file.exists(), &mut plan.file.document, &mut plan.memory);
        let hook_file = self.agent.hooks.as_ref().and_then(|hooks| hooks.file.as_ref());
        let hooked = match (hook_file.filter(|_| self.hook_file().as_deref() == Some(path)), self.direction) {
            (Some(file), Direction::Install { .. }) => {
                hooks::register(document, exists, (self.agent, file), &program, memory)
                    .map_err(error)?
                    .map(Change::HooksAdded)
            }
            (Some(_), Direction::Uninstall) => {
                hooks::remove(document, memory).map_err(error)?.map(Change::HooksRemoved)
            }
            (None, _) => None,
        };
        plan.text = match hooked {
            Some(Change::HooksRemoved(_)) => hooks::what_is_left(document, memory),
            _ => Some(document.text().to_owned()),
        };
        plan.changes.extend(hooked);
        if plan.changes_file() {
            plan.file.check_writable()?;
        }
        Ok(plan)
    }

    fn edit_entries(&self, plan: &mut Plan, program: &str) {
        let Plan { file: UserFile { path, document, .. }, role, memory, changes, .. } = plan;
        let project = if let Role::Project(root) = role { Some(root.as_path()) } else { None };
        let (state_dir, layered) =
            (moved_state_dir(), layers::partly_replaced(&self.agent.dialect, self.host));
        let wrap = |place: &Place, entry: &mut EntryEditor, memory: &mut Memory, wraps_remotes| {
            layered.get(&place.name).cloned().map_or(Ok(()), Err)?;
            let policy = match &place.project {
                Some(root) => Policy::of(self.agent, [Path::new(root)].into_iter(), self.host),
                None => Policy::of(self.agent, self.host.project_folders(), self.host),
            };
            let policy = &policy.map_err(|error| format!("its policy is not known: {error}"))?;
            let state_dir = state_dir.as_deref();
            Wrapper { program, file: path, project, state_dir, policy, wraps_remotes }
                .wrap(place, entry, memory)
        };
        for place in places(document, path, &self.agent.dialect) {
            let outcome = EntryEditor::change(document, &place.keys, |entry| {
                let before = written(entry);
                let mut state = None;
                match self.direction {
                    Direction::Install { remote, shared, .. } => {
                        wrap(&place, entry, memory, remote)?;
                        if shared {
                            state = sharing::share(&place, entry, memory, program, &self.agent.dialect)?;
                        }
                    }
                    Direction::Uninstall => {
                        sharing::undo(&place, entry, memory)?;
                        wrapping::unwrap(&place, entry, memory)?;
                    }
                }
                Ok((Box::new(before), Box::new(written(entry)), state))
            });
            match outcome {
                Ok((before, after, _)) if before == after => {}
                Ok((before, after, state)) => {
                    changes.push(Change::Entry { name: place.label(), before, after });
                    changes.extend(state.map(|state| Change::KeptApart { name: place.label(), state }));
                }
                Err(why) => changes.push(Change::Left { what: place.label(), why }),
            }
        }
    }
}

/// The state folder, if a variable has moved it from where a wrapper would look.
fn moved_state_dir() -> Option<String> {
    env::var_os("XDG_STATE_HOME")?;
    let with_slash = StateDir::of_user().ok()?.join("");
    Some(with_slash.components().as_path().to_string_lossy().into_owned())
}

/// The entry's command line or URL. Its secrets are noted, to be masked when it is shown.
fn written(entry: &EntryEditor) -> Written {
    let mut words = entry.words().unwrap_or_default().into_iter();
    let url = entry.url_key().and_then(|key| entry.text(key)).map(str::to_owned);
    let written = Written { command: words.next(), args: words.collect(), url, ..Written::default() };
    secrets::note_args(&written.args);
    secrets::note("", written.url.as_deref().unwrap_or_default());
    for (name, value) in entry.pairs(&entry.env_keys()) {
        secrets::note(&name, &value);
    }
    written
}
