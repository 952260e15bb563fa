//! The GET streams that all of a session's requests share.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use super::{
    Http,
    replies::{BodyPart, Replies},
    resumption::{Resumption, may_pass},
};
use crate::{
    upstream::{Fault, fault::start_of},
    wire::{self, Message},
};

/// Some servers send no head until they have an event, so opening waits no longer than this.
const HEAD_WAIT: Duration = Duration::from_millis(200);

impl Http {
    /// Opens HTTP+SSE's stream, whose first event says where to post. Losing it ends the session.
    pub async fn open_sse(self: &Arc<Self>) -> Result<(), Fault> {
        let mut replies = self.get(None).await?;
        let address = match replies.next().await? {
            Some(BodyPart::Event(event) | BodyPart::Unfinished(event)) if event.name == "endpoint" => {
                event.data
            }
            Some(BodyPart::Event(event) | BodyPart::Unfinished(event)) => {
                return Err(replies.not_mcp(&event.data));
            }
            Some(BodyPart::Skipped(_, fault)) => return Err(fault),
            None => return Err(replies.not_mcp(b"")),
        };
        let stream = replies.endpoint();
        let url = stream.url().join(String::from_utf8_lossy(&address).trim()).ok();
        let outside =
            || Fault::invalid("the endpoint event names an address outside the server's origin", &address);
        *self.endpoint.lock() =
            stream.moved_to(url.filter(|url| stream.is_same_server(url)).ok_or_else(outside)?)?;
        self.sse.get_or_init(|| ());
        let http = self.clone();
        self.tasks.spawn(async move {
            let ended = http.route_all(&mut replies).await.err();
            http.pending
                .close(ended.unwrap_or_else(|| Fault::Closed("the server closed its event stream".into())));
        });
        Ok(())
    }

    /// Opens Streamable HTTP's optional stream, and keeps it open from then on.
    pub async fn open_standalone(self: &Arc<Self>) {
        if self.is_sse() {
            return;
        }
        let (opening, opened) = oneshot::channel::<()>();
        let http = self.clone();
        self.tasks.spawn(async move {
            let first = http.get(None).await;
            drop(opening);
            match first {
                Err(fault) if !may_pass(&fault) => {
                    tracing::debug!("the server offers no stream of its own: {fault:?}")
                }
                first => http.keep_standalone(first).await,
            }
        });
        drop(timeout(HEAD_WAIT, opened).await);
    }

    async fn keep_standalone(&self, mut stream: Result<Replies, Fault>) {
        let mut resumption = Resumption::default();
        loop {
            let pause = match stream {
                Ok(mut replies) => {
                    if let Err(fault @ Fault::NotMcp(_)) = self.route_all(&mut replies).await {
                        return tracing::debug!("the server's answer to GET is no stream: {fault:?}");
                    }
                    resumption.after(&replies)
                }
                // Requests have got through before, so this is the first sign that the server has gone.
                Err(fault @ (Fault::Dial(_) | Fault::SessionLost(_))) => return self.pending.close(fault),
                Err(fault) => {
                    // The server may have forgotten the event, and would refuse it for ever.
                    resumption.last_id.take_if(|_| !may_pass(&fault));
                    resumption.after_failure()
                }
            };
            sleep(pause).await;
            stream = self.get(resumption.last_id.clone()).await;
        }
    }

    /// Routes a stream's messages until it ends.
    async fn route_all(&self, replies: &mut Replies) -> Result<(), Fault> {
        while let Some(part) = replies.next().await? {
            match part {
                BodyPart::Event(event) | BodyPart::Unfinished(event) if !event.is_message() => {}
                BodyPart::Event(event) => {
                    if !self.pending.receive(&event.data).await {
                        self.pending
                            .warn(format!("sent an event that is not MCP: {}", start_of(&event.data)));
                    }
                }
                BodyPart::Unfinished(event) => {
                    if let Ok(message) = wire::scan(&event.data, Message::parse).await {
                        self.pending.route(message);
                    }
                }
                BodyPart::Skipped(event, fault) => {
                    if self.pending.skipped(&event.start, event.end.as_deref(), &fault) {
                        replies.dismiss();
                    }
                }
            }
        }
        Ok(())
    }
}
