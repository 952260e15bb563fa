//! The front for one client on standard input and output.

use std::{io, pin::pin, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    sync::Notify,
    time::sleep,
};

use super::{
    drain::{LAST_WRITES, drain, usual_deadline},
    inbound::{Inbound, over_budget, too_large},
};
use crate::{
    catalog::Scope,
    gateway::{Client, Gateway, Identity},
    os::streams,
    relay::{Arrival, Link, Outbox, Outgoing},
    tasks::{Tasks, until},
    wire::{self, Line, Lines, Malformed, PartialEnvelope},
};

/// With this much unread by the client, none of its requests is read either.
const MAX_UNREAD: usize = 64 << 20;
/// How long a result may wait for room in the budget. The only client holds up nobody by reading late,
/// but a server whose output is not read for longer would miss its heartbeat.
const BUDGET_PATIENCE: Duration = Duration::from_secs(30);

struct Front<'a> {
    gateway: &'a Gateway,
    client: Client,
    outbox: Arc<Outbox>,
    requests: Tasks,
    written: Notify,
}

/// Serves until the input ends or `stop` does, lets the requests in flight finish unless the future that
/// `stop` gives ends first, and shuts the gateway down.
pub async fn serve(gateway: &Gateway, scope: Scope, stop: impl Future<Output: Future>) -> io::Result<()> {
    gateway.budget().set_patience(BUDGET_PATIENCE);
    let outbox = Arc::<Outbox>::default();
    let client = gateway.client(Identity::of_front(scope, Link::Stdio(outbox.clone())));
    let front = Front { gateway, client, outbox, requests: Tasks::default(), written: Notify::new() };
    let (input, output) = (streams::stdin()?, streams::stdout()?);
    let mut read = Ok(());
    let written = tokio::select! {
        biased;
        written = front.write(output) => written,
        () = front.run(input, stop, &mut read) => Err(io::Error::other("stopped before the client had read every answer")),
    };
    front.requests.end().await;
    gateway.shutdown(Duration::ZERO).await;
    match written {
        // A client that has closed its end has left, which is no fault.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => read,
        written => read.and(written),
    }
}

impl Front<'_> {
    /// Reads and drains, which closes the outbox. It returns only when the writer is to be given up.
    async fn run(
        &self,
        input: impl AsyncRead + Unpin,
        stop: impl Future<Output: Future>,
        read: &mut io::Result<()>,
    ) {
        let mut stop = pin!(stop);
        tokio::select! {
            ended = self.read(input) => {
                *read = ended;
                // A client that has closed our input may take its time to read, as it could with a
                // server of its own. A signal says that it has stopped waiting.
                let signal = stop.map(drop).shared();
                self.finish(async {
                    tokio::select! {
                        () = signal.clone() => {}
                        () = self.drain_timeout_once_read() => {}
                    }
                })
                .await;
                signal.await;
            }
            hurry = &mut stop => self.finish(usual_deadline(self.gateway, hurry)).await,
        }
        sleep(LAST_WRITES).await;
    }

    async fn finish(&self, deadline: impl Future) {
        self.client.end_input();
        drain(self.gateway, self.requests.join(), deadline).await;
        self.client.end();
    }

    /// Ends after `drainTimeout`, which starts anew if the client is behind: results may be waiting for it.
    async fn drain_timeout_once_read(&self) {
        loop {
            sleep(self.gateway.settings().drain_timeout).await;
            if self.outbox.bytes() == 0 {
                return;
            }
            until(&self.written, || (self.outbox.bytes() == 0).then_some(())).await;
        }
    }

    async fn read(&self, mut input: impl AsyncRead + Unpin) -> io::Result<()> {
        let (mut lines, mut charge) = (Lines::new(0), self.gateway.budget().for_client());
        // Why the line that is being skipped was refused, unless it was for its length.
        let mut no_room = None;
        while input.read_buf(lines.buffer()).await? > 0 {
            let limit = self.gateway.settings().limits.message_bytes;
            lines.set_limit(limit);
            loop {
                let line = match lines.next_line() {
                    None => charge.cover(lines.unfinished().len()).await.err().and_then(|error| {
                        no_room = Some(error);
                        lines.skip()
                    }),
                    line => line,
                };
                match line {
                    None => break,
                    Some(Line::Whole(line)) => self.take(&charge.attach(line)).await,
                    Some(Line::TooLong { start, end }) => {
                        charge.release();
                        let envelope = PartialEnvelope::of(&start, end.as_deref());
                        // With no id so far, the line's end may still have one.
                        if envelope.id.is_some() || end.is_some() {
                            let refusal = no_room.take().map_or_else(|| too_large(limit), over_budget);
                            let refusal = Malformed { id: envelope.id.clone(), ..refusal };
                            self.deliver(Inbound::of_unusable(refusal, envelope));
                            lines.dismiss();
                        }
                    }
                }
            }
            until(&self.written, || (self.outbox.bytes() < MAX_UNREAD).then_some(())).await;
        }
        self.take(&Bytes::copy_from_slice(lines.unfinished())).await;
        Ok(())
    }

    async fn take(&self, line: &Bytes) {
        if !line.trim_ascii().is_empty() {
            self.deliver(Inbound::read(line).await);
        }
    }

    fn deliver(&self, inbound: Result<Inbound, Malformed>) {
        let inbound = match inbound {
            Ok(inbound) => inbound,
            Err(malformed) => return Outgoing::from(malformed.response()).push(&self.outbox),
        };
        if let Some(pending) = inbound.deliver(&self.client, Arrival { stream: &self.outbox, http: None }) {
            let outbox = self.outbox.clone();
            self.requests.spawn(async move {
                if let Some(reply) = pending.await {
                    reply.message.push(&outbox);
                }
            });
        }
    }

    /// The one writer, so that lines never mix. It ends when the outbox is closed and empty.
    async fn write(&self, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
        while let Some(mut first) = self.outbox.pop().await {
            wire::write_lines(&mut output, std::mem::take(&mut first.text), || {
                let mut next = self.outbox.try_pop()?;
                first.deliveries.append(&mut next.deliveries);
                Some(next.text)
            })
            .await?;
            first.confirm();
            self.written.notify_waiters();
        }
        Ok(())
    }
}
