//! What diagnosis asks of the operating system. Only Linux says what another process is doing.

use std::{io, path::Path, process::ExitStatus};

#[cfg(target_os = "linux")]
pub use self::linux::{has_read_its_input, is_listened_on, listening_ports};

pub const RAISE_LIMITS: &str = "raise the system's limits on open files and processes, or free some memory";

/// The signals that end servers and have the same number on every Unix.
const SIGNALS: [(i32, &str); 10] = [
    (1, "SIGHUP"),
    (2, "SIGINT"),
    (3, "SIGQUIT"),
    (4, "SIGILL"),
    (6, "SIGABRT"),
    (8, "SIGFPE"),
    (9, "SIGKILL"),
    (11, "SIGSEGV"),
    (13, "SIGPIPE"),
    (15, "SIGTERM"),
];

/// The name of the signal that ended a process.
#[cfg(unix)]
pub fn signal_of(status: ExitStatus) -> Option<String> {
    let number = std::os::unix::process::ExitStatusExt::signal(&status)?;
    Some(name_of(number).map_or_else(|| format!("signal {number}"), str::to_owned))
}

#[cfg(windows)]
pub fn signal_of(_status: ExitStatus) -> Option<String> {
    None
}

/// The signal that a wrapper reports by exiting with `code`.
pub fn signal_behind(code: i32) -> Option<&'static str> {
    name_of(code.checked_sub(128)?)
}

fn name_of(signal: i32) -> Option<&'static str> {
    SIGNALS.iter().find(|(number, _)| *number == signal).map(|(_, name)| *name)
}

/// Whether the file was no program for this machine.
pub fn is_bad_format(error: &io::Error) -> bool {
    const NUMBERS: &[i32] = cfg_select! {
        windows => &[193, 216],               // ERROR_BAD_EXE_FORMAT, ERROR_EXE_MACHINE_TYPE_MISMATCH
        target_os = "macos" => &[8, 85, 86, 88], // ENOEXEC, EBADEXEC, EBADARCH, EBADMACHO
        _ => &[8],                            // ENOEXEC
    };
    error.raw_os_error().is_some_and(|number| NUMBERS.contains(&number))
}

/// Whether the system ran out of descriptors, processes or memory.
pub fn is_exhaustion(error: &io::Error) -> bool {
    let is_out_of_descriptors = cfg!(unix) && matches!(error.raw_os_error(), Some(23 | 24)); // ENFILE, EMFILE
    is_out_of_descriptors || matches!(error.kind(), io::ErrorKind::OutOfMemory | io::ErrorKind::WouldBlock)
}

pub fn has_run_bit(file: &Path) -> bool {
    cfg_select! {
        unix => file.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o111 != 0),
        _ => file.exists(),
    }
}

/// What tells this process's view of the machine from another's: on Linux, its namespaces. It blocks.
pub fn sandbox() -> String {
    let kinds = ["mnt", "net", "pid", "user"].into_iter().filter(|_| cfg!(target_os = "linux"));
    let namespaces = kinds.flat_map(|kind| std::fs::read_link(format!("/proc/self/ns/{kind}")));
    namespaces.map(|link| link.display().to_string()).collect()
}

/// Whether rollcall, and so its servers, have a controlling terminal.
pub fn has_terminal() -> bool {
    cfg!(unix) && std::fs::File::open("/dev/tty").is_ok()
}

#[cfg(not(target_os = "linux"))]
pub fn has_read_its_input(_pid: u32) -> Option<bool> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn listening_ports(_pid: u32) -> Option<Vec<u16>> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn is_listened_on(_port: u16) -> bool {
    false
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        collections::HashSet,
        fs,
        io::{BufRead, BufReader},
        time::{Duration, Instant},
    };

    use parking_lot::Mutex;
    use rustix::fs::{Mode, OFlags};

    use crate::os::process::Stat;

    const READING_LASTS: Duration = Duration::from_millis(500);

    /// Whether the pipe on the process's stdin is empty. Nothing is taken from it.
    pub fn has_read_its_input(pid: u32) -> Option<bool> {
        let stdin = format!("/proc/{pid}/fd/0");
        fs::read_link(&stdin).ok()?.to_str()?.strip_prefix("pipe:")?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let pipe = rustix::fs::open(stdin, flags, Mode::empty()).ok()?;
        Some(rustix::io::ioctl_fionread(pipe).ok()? == 0)
    }

    /// The TCP ports on which the process or any of its descendants listens, in order.
    pub fn listening_ports(pid: u32) -> Option<Vec<u16>> {
        let descriptors = family(pid).into_iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")));
        let sockets: HashSet<String> = descriptors
            .flatten()
            .filter_map(|descriptor| {
                let target = fs::read_link(descriptor.ok()?.path()).ok()?;
                Some(target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.to_owned())
            })
            .collect();
        if sockets.is_empty() {
            return Some(Vec::new());
        }
        let listeners =
            ["tcp", "tcp6"].into_iter().flat_map(|table| listeners(format!("/proc/{pid}/net/{table}")));
        let mut ports: Vec<u16> =
            listeners.filter(|(inode, _)| sockets.contains(inode)).map(|(_, port)| port).collect();
        ports.sort_unstable();
        Some(ports)
    }

    /// Whether any process listens on `port` over IPv4.
    pub fn is_listened_on(port: u16) -> bool {
        listeners("/proc/net/tcp".into()).any(|(_, listened)| listened == port)
    }

    /// The inode and the port of each listening socket in one of the kernel's tables.
    fn listeners(table: String) -> impl Iterator<Item = (String, u16)> {
        const LISTENING: &str = "0A";
        let listener = |row: String| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, _, LISTENING, _, _, _, _, _, inode, ..] => {
                Some((inode.to_owned(), u16::from_str_radix(local.rsplit(':').next()?, 16).ok()?))
            }
            _ => None,
        };
        // Listeners come first. The connections after them can take seconds to read on a busy machine.
        let rows = fs::File::open(table).into_iter().flat_map(|table| BufReader::new(table).lines().skip(1));
        rows.map_while(move |row| listener(row.ok()?))
    }

    /// Every process. Servers that time out together share one reading.
    fn processes() -> Vec<Stat> {
        static LAST: Mutex<Option<(Instant, Vec<Stat>)>> = Mutex::new(None);
        let mut last = LAST.lock();
        last.take_if(|(read, _)| read.elapsed() >= READING_LASTS);
        let (_, processes) = last.get_or_insert_with(|| {
            let processes = Stat::all().collect();
            (Instant::now(), processes)
        });
        processes.clone()
    }

    /// `leader`, the members of its group, and their descendants.
    fn family(leader: u32) -> Vec<u32> {
        let (mut others, mut family) = (processes(), vec![leader]);
        while let Some(kin) =
            others.iter().position(|other| other.group == leader || family.contains(&other.parent))
        {
            family.push(others.swap_remove(kin).pid);
        }
        family
    }
}
