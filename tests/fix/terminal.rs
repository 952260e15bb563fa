//! A terminal to type into, by way of util-linux's `script`.

use std::{
    io::{BufReader, Read, Write},
    process::{Child, Stdio},
    thread,
};

use crate::support::*;

/// `rollcall` with these arguments, at a terminal. It returns once that asks `question`.
pub fn at_terminal(world: &World, args: &str, question: &str) -> Terminal {
    let line = format!("exec {} {args}", env!("CARGO_BIN_EXE_rollcall"));
    let mut script = world.program("script");
    script.args(["--quiet", "--return", "--echo", "always", "--command", &line, "/dev/null"]);
    let mut process =
        script.env("NO_COLOR", "1").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (screen, output) = (Feed::default(), process.stdout.take().unwrap());
    let feed = screen.clone();
    thread::spawn(move || {
        BufReader::new(output).bytes().map_while(Result::ok).for_each(|byte| feed.push(byte));
        feed.close();
    });
    let terminal = Terminal { process, screen };
    terminal.wait_for(question);
    terminal
}

pub struct Terminal {
    process: Child,
    screen: Feed<u8>,
}

impl Terminal {
    fn wait_for(&self, text: &str) {
        let is_shown = |bytes: &[u8], has_ended: bool| {
            let screen = String::from_utf8_lossy(bytes);
            assert!(!has_ended || screen.contains(text), "no {text:?} in:\n{screen}");
            screen.contains(text).then_some(())
        };
        self.screen.wait_until(text, is_shown);
    }

    pub fn type_line(&self, line: &str) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// The exit code, and all that was shown.
    pub fn finish(mut self) -> (i32, String) {
        let screen = String::from_utf8_lossy(&self.screen.wait_closed()).into_owned();
        (self.process.wait().unwrap().code().unwrap(), screen)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
