//! The transport to a process that several wrappers share.
//!
//! A hub holds the process, and gives each wrapper the process id, its own part of stdout, all of stderr
//! and the exit status. So everything above this transport, diagnosis included, works as with a process
//! of the wrapper's own.

mod address;
pub(crate) mod event;
pub mod hub;
mod join;
mod seat;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    time::timeout,
};

pub use self::seat::{Placement, Seat};
use self::{
    event::{Event, ID_STEP},
    seat::Standing,
};
use super::stdio::{InputQueue, Stdio, StdoutReader};
use crate::{
    config::Launch,
    os::process,
    state::StateDir,
    tasks::blocking,
    upstream::{Fault, limits::ReadLimits, output::Output, pending::PendingRequests},
    wire::{self, Line, Lines, Pace},
};

/// How long a hub may take to seat a wrapper. It may first have to end the last process.
const JOIN_PATIENCE: Duration = Duration::from_secs(20);
/// How long a hub may take to see a wrapper off.
const LEAVE_PATIENCE: Duration = Duration::from_secs(1);

/// Why a server that sends requests is not shared.
const ASKS: &str = "it sends requests to its client, and they do not say which window they are for";

/// One server's way to its hubs.
pub struct Hubs {
    state: Option<StateDir>,
    placement: Mutex<Placement>,
}

impl Hubs {
    pub(in crate::upstream) fn new(state: Option<StateDir>) -> Self {
        LazyLock::force(&join::PROGRAM);
        Self { state, placement: Mutex::default() }
    }

    /// Says where the next connection goes.
    pub fn place(&self, next: Placement) {
        let mut placement = self.placement.lock();
        // The hub for these very roots has others by now.
        let is_circle = matches!(next, Placement::WithRoots(_)) && *placement == next;
        *placement = if is_circle { Placement::Apart("its client has other roots".into()) } else { next };
    }

    /// Joins the hub for `launch` and `terms`. An error says why the server needs a process of its own.
    pub(in crate::upstream) async fn join(
        &self,
        launch: &Launch,
        terms: &str,
        output: &Arc<Output>,
        limits: ReadLimits,
    ) -> Result<(Stdio, Arc<PendingRequests>, Arc<Seat>), String> {
        let terms = match self.placement.lock().clone() {
            Placement::Shared => terms.to_owned(),
            Placement::WithRoots(roots) => format!("{terms} {roots}"),
            Placement::Apart(why) => return Err(why),
        };
        let state = self.state.clone().ok_or("there is no state folder")?;
        let (launch, message_bytes) = (launch.clone(), limits.message_bytes());
        let charter = blocking(move || {
            let charter = address::charter(&launch, &terms, &state, message_bytes)?;
            Ok::<_, std::io::Error>(Some(charter).filter(|charter| !charter.asks.exists()))
        });
        let unreachable = |error: std::io::Error| format!("its hub cannot be reached: {error}");
        let charter = charter.await.flatten().map_err(unreachable)?.ok_or(ASKS)?;
        let joined = timeout(JOIN_PATIENCE, join::join(&charter)).await.map_err(Into::into).flatten();
        let (stream, hub, server, first_id) = match joined.map_err(unreachable)? {
            (stream, Event::Seated { hub, server, first_id: first_id @ 1.. }) => {
                (stream, hub, server, first_id)
            }
            (_, Event::Apart(why)) => return Err(why),
            _ => return Err("its hub gave it no seat".into()),
        };

        output.begin();
        let (pending, seat) =
            (Arc::new(PendingRequests::with_ids(first_id, ID_STEP)), Arc::new(Seat::new(hub)));
        let stdout = StdoutReader::new(pending.clone(), output.clone(), limits);
        let hearing =
            Hearing { stdout, pending: pending.clone(), output: output.clone(), seat: seat.clone() };
        let stdio = Stdio::kept_by(server, |input, stopped| async move {
            let (from_hub, to_hub) = tokio::io::split(stream);
            let seat = hearing.seat.clone();
            let say_goodbye = async {
                write(to_hub, &input, &seat).await;
                std::future::pending().await
            };
            // The hub closes the connection once it has acted on the last line.
            tokio::select! {
                () = hearing.read(from_hub) => {}
                () = say_goodbye => {}
                () = async { drop(stopped.await); tokio::time::sleep(LEAVE_PATIENCE).await } => {}
            }
        });
        Ok((stdio, pending, seat))
    }
}

/// A write that fails is followed by the end of the other direction, which gives the reason.
async fn write(mut to_hub: impl AsyncWrite + Unpin, input: &InputQueue, seat: &Seat) {
    if input.write_to(&mut to_hub).await.is_ok() {
        let leave = Event::Leave(seat.ending.lock().take());
        drop(wire::write_lines(&mut to_hub, leave.encode(), || None).await);
    }
}

/// Takes in what the hub sends.
struct Hearing {
    stdout: StdoutReader,
    pending: Arc<PendingRequests>,
    output: Arc<Output>,
    seat: Arc<Seat>,
}

impl Hearing {
    async fn read(mut self, mut from_hub: impl AsyncRead + Unpin) {
        // The hub has bounded the lines.
        let (mut lines, mut pace) = (Lines::new(usize::MAX), Pace::default());
        while let Ok(count @ 1..) = from_hub.read_buf(lines.buffer()).await {
            while let Some(Line::Whole(line)) = lines.next_line() {
                match Event::of(&line) {
                    Some(event) => self.take(event).await,
                    None => self.stdout.take(Line::Whole(line)).await,
                }
                pace.after(0).await;
            }
            pace.after(count).await;
        }
        let hub = self.seat.hub;
        self.pending.close(Fault::Hub(format!("the hub that held the shared process (pid {hub}) has ended")));
    }

    async fn take(&mut self, event: Event) {
        let stand = |standing| self.seat.stand(standing);
        match event {
            Event::Held => stand(Standing::Held),
            Event::Admitted => stand(Standing::Admitted),
            Event::OtherRoots(roots) => stand(Standing::Displaced(Placement::WithRoots(roots))),
            Event::Apart(why) => stand(Standing::Displaced(Placement::Apart(why))),
            Event::Stderr(chunk) => self.output.stderr(&chunk.bytes()),
            Event::Unfinished(rest) => self.output.unfinished(&rest.bytes()),
            Event::TooLong { start, end } => {
                self.stdout
                    .take(Line::TooLong { start: start.bytes(), end: end.map(|end| end.bytes()) })
                    .await;
            }
            Event::Unanswered(id) => {
                self.pending
                    .fail(id, Fault::invalid("an answer is too long or malformed, and has no id", b""));
            }
            Event::Exited(status) => self.pending.close(Fault::Exited(process::exit_from_raw(status))),
            Event::Closed(how) => self.pending.close(Fault::Closed(how)),
            Event::Ended(why) => self.pending.close(Fault::Hub(why)),
            Event::Join | Event::Leave(_) | Event::Seated { .. } => {}
        }
    }
}
