//! A server's process: its command line, its name, and its lines on their way through a hub.

use bytes::Bytes;

use crate::{
    config::invocation::{self, Invocation},
    os::shell::{WindowsShell, split_for_windows},
    report::remedy::split_words,
    upstream::transport::shared::event::{Event, verbatim},
    wire::{Line, Lines},
};

/// The input is a command line, and also a path on Windows.
pub fn command(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let words = Vec::from_iter(text.split([' ', '\t', '\n']).filter(|it| !it.is_empty()).map(String::from));
    let split = split_words(&text);
    if !text.contains(['"', '\'', '#']) && !text.contains("\\ ") {
        assert_eq!(split.as_ref(), Some(&words));
    }

    if let Some(Invocation::WrapsRemote { flags }) = Invocation::of("rollcall", &words)
        && let Ok((url, _)) = invocation::remote(flags, |_| None)
    {
        assert!(words.iter().any(|word| word.ends_with(&url)));
    }
    let wrapped = [&["wrap", "--name", "a", "--"].map(String::from)[..], &words].concat();
    let expected = |(command, args)| Invocation::WrapsCommand { flags: &wrapped[1..3], command, args };
    let inner = words.split_first().map(|(command, args)| (command.as_str(), args));
    assert_eq!(Invocation::of("rollcall", &wrapped), inner.map(expected));

    let path = format!(r"C:\{}", text.replace(|letter: char| letter == '"' || letter.is_control(), ""));
    for shell in [WindowsShell::Either, WindowsShell::PowerShell] {
        let read =
            split_for_windows(&format!("{} hook", shell.invoking(&path))).expect("it is a command line");
        assert_eq!(read, [&path.replace('\\', "/"), "hook"]);
    }
}

/// A process chooses its own name, which must change no other field of `/proc/PID/stat`.
#[cfg(target_os = "linux")]
pub fn stat(name: &[u8]) {
    let line = [b"7 (", name, b") S 5 6 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 99 0 0\n"].concat();
    let stat = super::with_file("stat", &line, |file| crate::os::process::Stat::read(file.to_str()?, 7));
    let stat = stat.expect("the line is read");
    assert_eq!((stat.parent, stat.group, stat.started, stat.has_exited), (5, 6, 99, false));
    assert_eq!(stat.program, String::from_utf8_lossy(name));
}

#[cfg(not(target_os = "linux"))]
pub fn stat(_: &[u8]) {}

/// Nothing that a shared server prints reaches a wrapper as an event of the hub's, and a message arrives unchanged.
pub fn hub(input: &[u8]) {
    for printed in lines_in(input) {
        let [received] = &lines_in(&verbatim(&printed).into_line().into_bytes())[..] else {
            panic!("one line stays one")
        };
        assert!(Event::of(received).is_none());
        assert!(!printed.starts_with(b"{") || printed.contains(&b'\r') || *received == printed);
    }
}

fn lines_in(stream: &[u8]) -> Vec<Bytes> {
    let mut lines = Lines::new(usize::MAX);
    lines.push(stream);
    let whole = || if let Line::Whole(line) = lines.next_line()? { Some(line) } else { None };
    std::iter::from_fn(whole).collect()
}
