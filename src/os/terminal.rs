//! Reading a secret at the terminal.

use std::io;

/// Turns echo off, and only then calls `prompt` and reads a line, so that nothing typed at once is shown or lost.
#[cfg(unix)]
pub fn read_hidden_line(prompt: impl FnOnce(), _: impl FnOnce() -> io::Result<String>) -> io::Result<String> {
    use std::io::BufRead;

    use rustix::{
        process::{Signal, getpid, kill_process},
        termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr},
    };

    let stdin = io::stdin();
    let usual = tcgetattr(&stdin)?;
    let mut hidden = usual.clone();
    hidden.local_modes.remove(LocalModes::ECHO | LocalModes::ISIG);
    hidden.local_modes.insert(LocalModes::ECHONL);
    // Ctrl-C ends the line and not the process, which would leave the terminal without its echo.
    let interrupt = usual.special_codes[SpecialCodeIndex::VINTR];
    hidden.special_codes[SpecialCodeIndex::VEOL] = interrupt;
    tcsetattr(&stdin, OptionalActions::Now, &hidden)?;
    prompt();
    let mut input = stdin.lock();
    let line = input.fill_buf().map(<[u8]>::to_vec);
    tcsetattr(&stdin, OptionalActions::Now, &usual)?;
    let line = line?;
    input.consume(line.len());
    if line.last() == Some(&interrupt) {
        kill_process(getpid(), Signal::INT)?;
        return Err(io::ErrorKind::Interrupted.into());
    }
    String::from_utf8(line).map_err(io::Error::other)
}

/// A Windows console echoes only while it is read, so `read_console` may turn echo off after the prompt.
#[cfg(not(unix))]
pub fn read_hidden_line(
    prompt: impl FnOnce(),
    read_console: impl FnOnce() -> io::Result<String>,
) -> io::Result<String> {
    prompt();
    read_console()
}
