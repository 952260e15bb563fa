//! Finding a hub, starting it if need be, and getting a seat there.

use std::{env, io, path::PathBuf, sync::LazyLock};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::event::{Charter, Event};
use crate::{
    config::Launch,
    os::{
        process::{self, Pipes},
        streams::{self, Connected},
    },
    state,
    tasks::blocking,
    wire,
};

/// A hub may exit just as a wrapper connects to it.
const ATTEMPTS: usize = 3;

/// This program's path. It is taken early, since Linux gives another once the file has been replaced.
pub static PROGRAM: LazyLock<io::Result<PathBuf>> = LazyLock::new(env::current_exe);

/// A connection to the hub, and the hub's first line on it.
pub async fn join(charter: &Charter) -> io::Result<(BufReader<Connected>, Event)> {
    for _ in 1..ATTEMPTS {
        if let Ok(joined) = greet(reach(charter).await?).await {
            return Ok(joined);
        }
    }
    greet(reach(charter).await?).await
}

async fn greet(stream: Connected) -> io::Result<(BufReader<Connected>, Event)> {
    let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
    wire::write_lines(&mut stream, Event::Join.encode(), || None).await?;
    stream.read_until(b'\n', &mut line).await?;
    Ok((stream, Event::of(&line).ok_or_else(|| io::Error::other("it closed the connection"))?))
}

async fn reach(charter: &Charter) -> io::Result<Connected> {
    if let Ok(stream) = streams::connect(&charter.socket).await {
        return Ok(stream);
    }
    // Of the wrappers that find no hub, one starts it, and the others then find it.
    let lock = charter.socket.with_extension("lock");
    let _turn = blocking(move || state::lock(&lock)).await??;
    if let Ok(stream) = streams::connect(&charter.socket).await {
        return Ok(stream);
    }
    start(charter).await?;
    streams::connect(&charter.socket).await
}

/// Returns once the hub listens, which it says with a line on its stdout.
async fn start(charter: &Charter) -> io::Result<()> {
    let program = PROGRAM.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
    let launch = Launch {
        command: program.to_string_lossy().into_owned(),
        args: vec!["hub".into()],
        env: charter.env.iter().cloned().collect(),
        own_env: Vec::new(),
        cwd: None,
    };
    let Pipes { mut stdin, mut stdout, stderr } = process::launch_detached(&launch).await?;
    let charter = serde_json::to_vec(charter)?;
    // A hub that does not read says why on its stderr.
    drop(stdin.write_all(&[&charter[..], b"\n"].concat()).await);
    if stdout.read_u8().await.is_ok() {
        return Ok(());
    }
    let mut complaint = Vec::new();
    stderr.take(4096).read_to_end(&mut complaint).await?;
    Err(io::Error::other(format!("it exited: {}", String::from_utf8_lossy(&complaint).trim())))
}
