//! The exit codes with which Windows says that it has ended a process, or could not load it.

use super::Scene;
use crate::report::{Cause, Evidence, Failure, Finding};

pub(super) const CRASHED: &str =
    "it crashed: install it again, with its native modules, or report this to its authors";
pub(super) const STOPPED: &str = "find what told it to stop";

#[derive(Clone, Copy)]
enum Fate {
    Crashed,
    Stopped,
    OutOfMemory,
    LacksLibrary,
    WrongProcessor,
}

/// No process on Unix can exit with one of these, since it has eight bits for its code.
const STATUSES: &[(u32, &str, Fate)] = &[
    (0x8000_0003, "STATUS_BREAKPOINT", Fate::Crashed),
    (0xC000_0005, "STATUS_ACCESS_VIOLATION", Fate::Crashed),
    (0xC000_0017, "STATUS_NO_MEMORY", Fate::OutOfMemory),
    (0xC000_001D, "STATUS_ILLEGAL_INSTRUCTION", Fate::Crashed),
    (0xC000_007B, "STATUS_INVALID_IMAGE_FORMAT", Fate::WrongProcessor),
    (0xC000_0094, "STATUS_INTEGER_DIVIDE_BY_ZERO", Fate::Crashed),
    (0xC000_00FD, "STATUS_STACK_OVERFLOW", Fate::Crashed),
    (0xC000_012D, "STATUS_COMMITMENT_LIMIT", Fate::OutOfMemory),
    (0xC000_0135, "STATUS_DLL_NOT_FOUND", Fate::LacksLibrary),
    (0xC000_0139, "STATUS_ENTRYPOINT_NOT_FOUND", Fate::LacksLibrary),
    (0xC000_013A, "STATUS_CONTROL_C_EXIT", Fate::Stopped),
    (0xC000_0142, "STATUS_DLL_INIT_FAILED", Fate::Crashed),
    (0xC000_0374, "STATUS_HEAP_CORRUPTION", Fate::Crashed),
    // Despite its name, this is also how a program aborts.
    (0xC000_0409, "STATUS_STACK_BUFFER_OVERRUN", Fate::Crashed),
];

pub(super) fn from_code(code: i32, scene: &Scene) -> Option<Failure> {
    let &(status, name, fate) = STATUSES.iter().find(|(status, ..)| *status == code.cast_unsigned())?;
    let failure = |cause, what: &str| {
        scene
            .failure(cause, format!("the process {what} ({name}, {status:#X})"))
            .with_evidence(Evidence { exit_code: Some(code), ..Evidence::default() })
    };
    Some(match fate {
        Fate::Crashed => failure(Cause::ProcessKilled, "crashed").with_hint(CRASHED),
        Fate::Stopped => {
            failure(Cause::ProcessKilled, "was ended by Ctrl-C or the closing of its console").with_hint(STOPPED)
        }
        Fate::OutOfMemory => failure(Cause::ProcessKilled, "ran out of memory")
            .with_finding(Finding::ResourceExhausted)
            .with_hint("free some memory, or enlarge the paging file"),
        Fate::LacksLibrary => failure(Cause::InterpreterNotFound, "needs a DLL that is missing or too old")
            .with_finding(Finding::DependencyMissing)
            .with_hint("install the newest Visual C++ Redistributable, or put the folder of the program's DLLs on PATH in \"env\""),
        Fate::WrongProcessor => failure(Cause::ExecFormat, "needs a DLL that is damaged or built for another processor")
            .with_hint("install it again, in a build for this machine"),
    })
}
