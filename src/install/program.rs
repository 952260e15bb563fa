//! Where clients find rollcall. One that npx, uvx or their like have fetched lies in a cache, or behind Node,
//! so clients get a lasting copy of it.

use std::{
    env::{self, consts::EXE_EXTENSION},
    fs,
    io::{self, Write},
    path::{self, Path, PathBuf},
};

use tempfile::{Builder, TempPath};

use crate::{
    config::Host,
    os::{
        files::owned_like_folder,
        process::command_in,
        shell::{self, WindowsShell},
    },
    state::{create_private_dir, naming},
};

/// How the name of a folder in a launcher's cache begins, and the command that runs rollcall from there.
const LAUNCHERS: [(&str, &str); 7] = [
    ("_npx", "npx mcp-rollcall"),
    ("dlx-", "yarn dlx mcp-rollcall"),
    ("dlx", "pnpm dlx mcp-rollcall"),
    ("bunx-", "bunx mcp-rollcall"),
    ("archive-v", "uvx mcp-rollcall"),
    ("environments-v", "uvx mcp-rollcall"),
    ("pipx", "pipx run mcp-rollcall"),
];

/// How the name of a replaced copy begins, while Windows still runs it.
const REPLACED: &str = "replaced-";

/// The lasting copy, which is missing or differs from this program.
pub struct LastingCopy {
    pub path: PathBuf,
    pub exists: bool,
    own: PathBuf,
}

impl LastingCopy {
    /// None if there is nothing to copy. A copy that exists is kept up to date by any rollcall, since entries
    /// may still name it.
    pub fn due(host: &Host) -> io::Result<Option<Self>> {
        let (own, path) = (env::current_exe()?, copy_path(host)?);
        let exists = path.exists();
        let read = |file| fs::read(file).map_err(naming(file));
        let is_due = if exists { read(&path)? != read(&own)? } else { lasting_path(&own).is_none() };
        Ok(is_due.then_some(Self { path, exists, own }))
    }

    /// Puts it in place in one step. Processes that run the old copy go on.
    pub fn make(&self) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path);
        owned_like_folder(&self.path, || {
            create_private_dir(folder)?;
            let draft = self.draft_in(folder).map_err(naming(folder))?;
            self.replace_with(&draft).map_err(naming(&self.path))
        })?;
        for file in fs::read_dir(folder)?.flatten() {
            if file.file_name().to_string_lossy().starts_with(REPLACED) {
                // One that still runs is left for the next time.
                let _ = fs::remove_file(file.path());
            }
        }
        Ok(())
    }

    fn draft_in(&self, folder: &Path) -> io::Result<TempPath> {
        let mut draft = Builder::new().tempfile_in(folder)?;
        draft.write_all(&fs::read(&self.own)?)?;
        draft.as_file().set_permissions(self.own.metadata()?.permissions())?;
        draft.as_file().sync_all()?;
        Ok(draft.into_temp_path())
    }

    fn replace_with(&self, draft: &Path) -> io::Result<()> {
        match fs::rename(draft, &self.path) {
            // Windows lets a running program be renamed, but not replaced.
            Err(_) if self.path.is_file() => {
                let aside = self.path.with_file_name(format!("{REPLACED}{:08x}", rand::random::<u32>()));
                fs::rename(&self.path, &aside)?;
                fs::rename(draft, &self.path).or_else(|error| fs::rename(&aside, &self.path).and(Err(error)))
            }
            renamed => renamed,
        }
    }
}

/// How a client's file names rollcall: by its whole path, since desktop clients have a short `PATH`, and in a
/// shared file by its bare name.
pub fn name(is_shared: bool, host: &Host) -> io::Result<String> {
    let path = lasting_path(&env::current_exe()?).map_or_else(|| copy_path(host), Ok)?;
    let is_bare = is_shared && on_path().is_some_and(|it| it == path);
    Ok(if is_bare { "rollcall".to_owned() } else { path.to_string_lossy().into_owned() })
}

/// Whether an entry's rollcall has moved, or lies in a launcher's cache or behind Node.
pub fn is_stale(command: &str) -> bool {
    let path = Path::new(command);
    path.is_absolute()
        && fs::canonicalize(path).map_or(true, |real| is_fetched(path) || is_in_node_package(&real))
}

/// What a person types to run this program, if it came from a package and that is not `rollcall`.
pub fn typed_as(host: &Host) -> Option<String> {
    let own = env::current_exe().ok()?;
    if !is_fetched(&own) && !is_same_file(&own, &copy_path(host).ok()?) || on_path().is_some() {
        return None;
    }
    let by_path = || shell::invoking(&own.to_string_lossy(), WindowsShell::Either);
    Some(launcher_of(&own).map_or_else(by_path, str::to_owned))
}

/// Not under AppData on Windows, where a packaged app's children write to a folder that no other app sees.
fn copy_path(host: &Host) -> io::Result<PathBuf> {
    let folder = host
        .folder("XDG_DATA_HOME", ".local/share")
        .ok_or_else(|| io::Error::other("this user has no home folder"))?;
    path::absolute(folder.join("rollcall/bin/rollcall").with_extension(EXE_EXTENSION))
}

/// A path to `own` that will stay.
fn lasting_path(own: &Path) -> Option<PathBuf> {
    // A package manager's link outlives the versioned folder behind it.
    on_path().filter(|it| is_same_file(it, own)).or_else(|| (!is_fetched(own)).then(|| own.to_owned()))
}

/// The `rollcall` on `PATH`, but for one that a launcher has put there for this run.
fn on_path() -> Option<PathBuf> {
    let in_folder = |folder: PathBuf| command_in(&path::absolute(folder).ok()?, "rollcall");
    env::split_paths(&env::var_os("PATH")?).filter_map(in_folder).find(|it| !is_fetched(it))
}

/// Whether `program` belongs to a Node package or a Python environment. Both are made and removed freely.
fn is_fetched(program: &Path) -> bool {
    let environment = program.ancestors().nth(2);
    is_in_node_package(program)
        || environment
            .is_some_and(|it| it.join("pyvenv.cfg").exists() || it.extension() == Some("data".as_ref()))
}

fn is_in_node_package(program: &Path) -> bool {
    program.iter().any(|folder| folder == "node_modules")
}

fn launcher_of(program: &Path) -> Option<&'static str> {
    program.iter().rev().find_map(|folder| {
        let folder = folder.to_str()?.trim_start_matches('.');
        LAUNCHERS.iter().find(|(start, _)| folder.starts_with(start)).map(|&(_, command)| command)
    })
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    fs::canonicalize(one).is_ok_and(|one| fs::canonicalize(other).is_ok_and(|other| one == other))
}
