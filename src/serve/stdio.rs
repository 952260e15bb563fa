//! The front for one client on standard input and output.

use std::{io, pin::pin, sync::Arc, time::Duration};

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::Notify,
    time::timeout,
};

use super::{
    drain::{LAST_WRITES, drain},
    parcel::{Parcel, too_large},
};
use crate::{
    catalog::Scope,
    gateway::{Client, Gateway, Identity},
    os::streams,
    relay::{Arrival, Link, Outbox, Outgoing},
    tasks::{Tasks, until},
    wire::{Line, Lines, Malformed, PartialEnvelope},
};

/// With this much unread by the client, none of its requests is read either.
const MAX_UNREAD: usize = 64 << 20;
const WRITE_BATCH: usize = 64 * 1024;

struct Front {
    client: Client,
    outbox: Arc<Outbox>,
    requests: Tasks,
    written: Notify,
}

/// Serves until the input ends or `stop` does, lets the requests in flight finish unless the future that
/// `stop` gives ends first, and shuts the gateway down.
pub async fn serve(gateway: &Gateway, scope: Scope, stop: impl Future<Output: Future>) -> io::Result<()> {
    let outbox = Arc::<Outbox>::default();
    let client = gateway.client(Identity::of_front(scope, Link::Stdio(outbox.clone())));
    let front = Front { client, outbox, requests: Tasks::default(), written: Notify::new() };
    let (input, output) = (streams::stdin()?, streams::stdout()?);
    let mut writing = pin!(front.write(output));
    let served = tokio::select! {
        served = front.run(gateway, input, stop) => served,
        failed = &mut writing => {
            front.requests.end().await;
            gateway.shutdown(Duration::ZERO).await;
            // A client that has closed its end has left, which is no fault.
            return failed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) });
        }
    };
    front.client.end();
    drop(timeout(LAST_WRITES, writing).await);
    served
}

impl Front {
    async fn run(
        &self,
        gateway: &Gateway,
        input: impl AsyncRead + Unpin,
        stop: impl Future<Output: Future>,
    ) -> io::Result<()> {
        let mut stop = pin!(stop);
        let (read, hurry) = tokio::select! {
            // A client that closes our input and then signals has run out of patience.
            read = self.read(input, gateway.settings().limits.message_bytes) => (read, stop.map(drop).left_future()),
            hurry = &mut stop => (Ok(()), hurry.map(drop).right_future()),
        };
        self.client.end_input();
        drain(gateway, self.requests.join(), hurry).await;
        read
    }

    async fn read(&self, mut input: impl AsyncRead + Unpin, limit: usize) -> io::Result<()> {
        let mut lines = Lines::new(limit);
        while input.read_buf(lines.buffer()).await? > 0 {
            while let Some(line) = lines.next_line() {
                match line {
                    Line::Whole(line) => self.take(&line),
                    Line::TooLong { start, end } => {
                        let remains = PartialEnvelope::of(&start, end.as_deref());
                        // With no id so far, the line's end may still have one.
                        if remains.id.is_some() || end.is_some() {
                            let refusal = Malformed { id: remains.id.clone(), ..too_large(limit) };
                            self.deliver(Parcel::of_unusable(refusal, remains));
                            lines.dismiss();
                        }
                    }
                }
            }
            until(&self.written, || (self.outbox.bytes() < MAX_UNREAD).then_some(())).await;
        }
        self.take(&Bytes::copy_from_slice(lines.unfinished()));
        Ok(())
    }

    fn take(&self, line: &Bytes) {
        if !line.trim_ascii().is_empty() {
            self.deliver(Parcel::parse(line));
        }
    }

    fn deliver(&self, parcel: Result<Parcel, Malformed>) {
        let parcel = match parcel {
            Ok(parcel) => parcel,
            Err(malformed) => return Outgoing::from(malformed.response()).push(&self.outbox),
        };
        if let Some(pending) = parcel.deliver(&self.client, Arrival { stream: &self.outbox, http: None }) {
            let outbox = self.outbox.clone();
            self.requests.spawn(async move {
                if let Some(reply) = pending.await {
                    reply.message.push(&outbox);
                }
            });
        }
    }

    /// The one writer, so that lines never mix.
    async fn write(&self, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
        while let Some(mut batch) = self.outbox.pop().await {
            batch.text = batch.text.into_line();
            while batch.text.remaining() < WRITE_BATCH
                && let Some(mut next) = self.outbox.try_pop()
            {
                batch.text.append(&next.text.into_line());
                batch.deliveries.append(&mut next.deliveries);
            }
            output.write_all_buf(&mut batch.text).await?;
            output.flush().await?;
            batch.confirm();
            self.written.notify_waiters();
        }
        Ok(())
    }
}
