//! Notices when a config file comes to hold something else.
//!
//! Editors write in place, or rename a new file over the old; Kubernetes swaps a link that the file
//! is reached through. So every name on the way to a file is watched, and the contents decide.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    fs,
    path::{self, Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;
use xxhash_rust::xxh3::xxh3_64;

use super::Gateway;
use crate::{
    config::lock,
    os::signals::Hangups,
    tasks::{blocking, if_any},
};

/// The time that an editor gets to finish the steps of one save.
const SETTLE: Duration = Duration::from_millis(100);

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Watches config files, without polling.
pub struct ConfigWatch {
    files: Arc<Mutex<Files>>,
    shared: Arc<Shared>,
}

/// The part that touches the disk.
struct Files {
    files: Vec<PathBuf>,
    /// A digest of each file as last seen; none while it cannot be read.
    contents: Vec<Option<u64>>,
    watcher: RecommendedWatcher,
    shared: Arc<Shared>,
}

/// What the watcher's thread needs.
#[derive(Default)]
struct Shared {
    /// The files, the links that lead to them, and the folders of both.
    watched: Mutex<BTreeSet<PathBuf>>,
    touched: Notify,
}

impl ConfigWatch {
    /// Watches these configs and their lock files. None if there is nothing to watch, or no way to.
    pub fn of_configs(configs: &[PathBuf]) -> Option<Self> {
        let locks = configs.iter().map(|config| lock::beside(config));
        Self::if_possible(&configs.iter().cloned().chain(locks).collect::<Vec<_>>())
    }

    /// Watches only those of their lock files that exist. Watches are scarce, and wrappers are many.
    pub fn of_locks(configs: &[PathBuf]) -> Option<Self> {
        let locks = configs.iter().map(|config| lock::beside(config));
        Self::if_possible(&locks.filter(|lock| lock.exists()).collect::<Vec<_>>())
    }

    fn if_possible(files: &[PathBuf]) -> Option<Self> {
        let watch = (!files.is_empty()).then(|| Self::new(files))?;
        watch
            .inspect_err(|error| tracing::warn!("edits to the config take effect only at SIGHUP: {error}"))
            .ok()
    }

    /// Starts to watch `files`, which need not exist yet.
    fn new(files: &[PathBuf]) -> notify::Result<Self> {
        let files = files.iter().map(path::absolute).collect::<Result<_, _>>()?;
        let shared = Arc::new(Shared::default());
        let handler = {
            let shared = Arc::clone(&shared);
            move |event| shared.observe(event)
        };
        let watcher = RecommendedWatcher::new(handler, Config::default().with_event_kinds(writes()))?;
        let mut files = Files { files, contents: Vec::new(), watcher, shared: shared.clone() };
        files.follow_links()?;
        files.contents = files.read();
        Ok(Self { files: Arc::new(Mutex::new(files)), shared })
    }

    /// Waits until a file differs from what it held at the last return. Whoever cancels this must read the files.
    pub async fn changed(&mut self) {
        loop {
            self.shared.touched.notified().await;
            tokio::time::sleep(SETTLE).await;
            let files = self.files.clone();
            match blocking(move || files.lock().have_changed()).await {
                Ok(false) => {}
                Ok(true) => return,
                Err(error) => {
                    tracing::warn!(%error, "an edit to the config may go unnoticed; SIGHUP reloads it")
                }
            }
        }
    }
}

/// Reads the gateway's config again at each edit and each SIGHUP.
pub async fn follow_edits(
    gateway: &Gateway,
    mut watch: Option<ConfigWatch>,
    mut hangups: Option<Hangups>,
) -> Infallible {
    loop {
        tokio::select! {
            () = if_any(watch.as_mut().map(ConfigWatch::changed)) => {}
            () = if_any(hangups.as_mut().map(Hangups::next)) => {}
        }
        // A refusal is in the log, the events and the status.
        drop(gateway.reread().await);
    }
}

impl Files {
    fn have_changed(&mut self) -> bool {
        if let Err(error) = self.follow_links() {
            tracing::warn!(%error, "further edits to the config may go unnoticed; SIGHUP reloads it");
        }
        let contents = self.read();
        std::mem::replace(&mut self.contents, contents) != self.contents
    }

    /// Moves the watches to where the files' links lead now.
    fn follow_links(&mut self) -> notify::Result<()> {
        let names: Vec<_> = self.files.iter().flat_map(|file| names_on_the_way(file)).collect();
        let folders = names.iter().filter_map(|name| name.parent());
        // A file that is mounted into a container changes with no event in its folder.
        let files = names.iter().map(PathBuf::as_path).filter(|name| name.is_file() && !name.is_symlink());
        let targets: BTreeSet<_> = folders.chain(files).map(Path::to_owned).collect();

        let watched = targets.iter().chain(&names).cloned().collect();
        let before = std::mem::replace(&mut *self.shared.watched.lock(), watched);
        for path in before {
            // This fails for a path that is gone, whose watch went with it.
            let _ = self.watcher.unwatch(&path);
        }
        for target in targets {
            match self.watcher.watch(&target, RecursiveMode::NonRecursive) {
                Err(_) if !target.exists() => self.shared.touched.notify_one(),
                outcome => outcome?,
            }
        }
        // A link that moved while nothing watched it is followed in another round.
        if !self.files.iter().flat_map(|file| names_on_the_way(file)).eq(names) {
            self.shared.touched.notify_one();
        }
        Ok(())
    }

    fn read(&self) -> Vec<Option<u64>> {
        // Reading a pipe, as in `serve <(generate)`, could block.
        let digest =
            |file: &PathBuf| file.is_file().then(|| fs::read(file).ok()).flatten().map(|text| xxh3_64(&text));
        self.files.iter().map(digest).collect()
    }
}

impl Shared {
    fn observe(&self, event: notify::Result<Event>) {
        // After an error or lost events, only looking can tell.
        let unrelated = event.is_ok_and(|event| {
            let watched = self.watched.lock();
            // Windows and macOS open a file by a name in any case, and report its own.
            let is_watched =
                |path: &PathBuf| watched.iter().any(|it| it.as_os_str().eq_ignore_ascii_case(path));
            !event.need_rescan() && !event.paths.iter().any(is_watched)
        });
        if !unrelated {
            self.touched.notify_one();
        }
    }
}

/// The events that can mean new contents.
fn writes() -> EventKindMask {
    if cfg!(target_os = "linux") {
        // Waiting for the close spares us a wake-up for each line of a log in the same folder.
        EventKindMask::CREATE
            | EventKindMask::REMOVE
            | EventKindMask::MODIFY_NAME
            | EventKindMask::ACCESS_CLOSE
    } else {
        EventKindMask::CORE
    }
}

/// Each link that resolving `file` passes through, then the file itself or the first missing name.
fn names_on_the_way(file: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    let mut resolved = PathBuf::new();
    let mut rest = file.to_owned();
    while names.len() < MAX_LINKS {
        let mut components = rest.components();
        match components.next() {
            Some(Component::ParentDir) => drop(resolved.pop()),
            Some(Component::CurDir) => {}
            Some(component) => resolved.push(component),
            None => break,
        }
        rest = components.as_path().to_owned();
        if let Ok(target) = fs::read_link(&resolved) {
            names.push(resolved.clone());
            resolved.pop();
            rest = target.join(rest);
        } else if !resolved.exists() {
            break;
        }
    }
    names.push(resolved);
    names
}

#[cfg(test)]
mod tests {
    #[cfg(unix)]
    use std::os::unix::fs::symlink;

    use tokio::time::timeout;

    use super::*;

    async fn fires(watch: &mut ConfigWatch) {
        timeout(Duration::from_secs(30), watch.changed()).await.expect("the change went unnoticed");
    }

    #[tokio::test]
    async fn every_way_of_saving_fires() {
        let folder = tempfile::tempdir().unwrap();
        let [file, other] = ["later/mcp.json", "other"].map(|name| folder.path().join(name));
        let mut watch = ConfigWatch::new(std::slice::from_ref(&file)).unwrap();

        fs::create_dir(file.parent().unwrap()).unwrap();
        fs::write(&file, "created with its folder").unwrap();
        fires(&mut watch).await;
        fs::write(&file, "written in place").unwrap();
        fires(&mut watch).await;
        fs::write(&other, "renamed over").unwrap();
        fs::rename(&other, &file).unwrap();
        fires(&mut watch).await;
        fs::rename(&file, &other).unwrap();
        fs::write(&file, "written after a backup").unwrap();
        fires(&mut watch).await;
        fs::write(&file, "written in place again").unwrap();
        fires(&mut watch).await;
        fs::remove_file(&file).unwrap();
        fires(&mut watch).await;
    }

    #[cfg(not(target_os = "linux"))]
    #[tokio::test]
    async fn a_file_that_is_named_in_another_case_fires() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mcp.json");
        fs::write(&file, "{}").unwrap();
        let mut watch = ConfigWatch::new(&[folder.path().join("MCP.json")]).unwrap();
        fs::write(&file, "edited").unwrap();
        fires(&mut watch).await;
    }

    #[cfg(unix)]
    #[tokio::test]
    async fn a_config_maps_link_swap_fires_each_time() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        let publish = |version: &str| {
            fs::create_dir(at(version)).unwrap();
            fs::write(at(version).join("mcp.json"), version).unwrap();
            symlink(version, at("..data_tmp")).unwrap();
            fs::rename(at("..data_tmp"), at("..data")).unwrap();
        };
        publish("..1");
        symlink("..data/mcp.json", at("mcp.json")).unwrap();
        let mut watch = ConfigWatch::new(&[at("mcp.json")]).unwrap();
        for (old, new) in [("..1", "..2"), ("..2", "..3")] {
            publish(new);
            fs::remove_dir_all(at(old)).unwrap();
            fires(&mut watch).await;
        }
        fs::write(at("..3/mcp.json"), "edited behind the links").unwrap();
        fires(&mut watch).await;
    }

    #[tokio::test]
    async fn reads_other_files_and_unchanged_saves_do_not_fire() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mcp.json");
        fs::write(&file, "{}").unwrap();
        let mut watch = ConfigWatch::new(std::slice::from_ref(&file)).unwrap();
        fs::write(&file, fs::read(&file).unwrap()).unwrap();
        fs::write(folder.path().join("notes.txt"), "unrelated").unwrap();
        assert!(timeout(SETTLE * 3, watch.changed()).await.is_err());
    }

    #[cfg(unix)]
    #[test]
    fn a_loop_of_links_ends() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mcp.json");
        symlink("mcp.json", &file).unwrap();
        assert_eq!(names_on_the_way(&file).len(), MAX_LINKS + 1);
    }
}
