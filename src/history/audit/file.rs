//! Appending to the audit log's file, which may be rotated at any moment.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    mem,
    path::Path,
};

use crate::os::private;

/// The lines that have not reached the file yet.
#[derive(Default)]
pub(super) struct Unwritten {
    pub lines: Vec<u8>,
    /// If a write ended within the first line: how much of it is in the file, and the file's size then.
    torn: Option<(usize, u64)>,
    /// Whether the last write was ours, and worked.
    ended_well: bool,
}

impl Unwritten {
    /// Writes what it can, and keeps the rest. The file is opened anew each time, and for appending, so it
    /// may have been renamed, removed or truncated meanwhile.
    pub fn append_to(&mut self, path: &Path) -> io::Result<()> {
        let mut file = private::file_options().append(true).create(true).open(path)?;
        let metadata = file.metadata()?;
        let ended_well = mem::take(&mut self.ended_well);
        let mut done = match self.torn {
            Some((done, size)) if size == metadata.len() => done,
            // A crash or a full disk may have left half a line, which must not spoil the next.
            _ if !ended_well && metadata.is_file() && ends_within_a_line(path) => {
                file.write_all(b"\n").map(|()| 0)?
            }
            _ => 0,
        };
        let written = loop {
            match &self.lines[done..] {
                [] => break Ok(()),
                rest => match file.write(rest) {
                    Ok(0) => break Err(io::ErrorKind::WriteZero.into()),
                    Ok(count) => done += count,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => break Err(error),
                },
            }
        };
        let whole = memchr::memrchr(b'\n', &self.lines[..done]).map_or(0, |end| end + 1);
        self.lines = self.lines.split_off(whole);
        self.torn = file.metadata().ok().filter(|_| done > whole).map(|now| (done - whole, now.len()));
        written?;
        self.ended_well = true;
        if metadata.is_file() { file.sync_data() } else { Ok(()) }
    }
}

/// A file that may be written and not read is taken to be whole.
fn ends_within_a_line(path: &Path) -> bool {
    let mut last = [0];
    let read = File::open(path)
        .and_then(|mut file| file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last)));
    read.is_ok() && last != *b"\n"
}
