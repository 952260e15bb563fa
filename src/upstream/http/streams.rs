//! The GET streams that all of a session's requests share.

use std::{future::poll_fn, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, header};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use super::{Http, Outgoing, Replies, resumption::Resumption};
use crate::{
    upstream::Fault,
    wire::{self, Revision, Rope},
};

/// Some servers send no head until they have an event, so opening waits no longer than this.
const HEAD_WAIT: Duration = Duration::from_millis(200);

impl Http {
    pub(super) async fn get(
        self: &Arc<Self>,
        revision: Option<Revision>,
        after: Option<HeaderValue>,
    ) -> Result<Replies, Fault> {
        let mut get = Outgoing::new(Method::GET, Rope::default(), revision);
        get.headers.push((header::ACCEPT, HeaderValue::from_static(wire::header::EVENT_STREAM)));
        get.headers.extend(after.map(|id| (HeaderName::from_static("last-event-id"), id)));
        let answer = self.send(&get).await.map_err(|broken| broken.fault)?;
        Ok(Replies::new(self.clone(), answer))
    }

    /// Opens HTTP+SSE's stream, whose first event says where to post. Losing it ends the session.
    pub async fn open_sse(self: &Arc<Self>) -> Result<(), Fault> {
        let mut replies = self.get(None, None).await?;
        let address = match poll_fn(|cx| replies.poll_event(cx)).await? {
            Some(event) if event.name == "endpoint" => event.data,
            other => return Err(replies.not_mcp(other.map(|event| event.data).unwrap_or_default())),
        };
        let endpoint = self.endpoint.lock().join(String::from_utf8_lossy(&address).trim());
        let outside =
            || Fault::invalid("the endpoint event names an address outside the server's origin", &address);
        *self.endpoint.lock() = Arc::new(endpoint.ok_or_else(outside)?);
        self.sse.get_or_init(|| ());
        let http = self.clone();
        self.pool.tasks.spawn(async move {
            let ended = http.relay(&mut replies).await.err();
            http.board
                .close(ended.unwrap_or_else(|| Fault::Closed("the server closed its event stream".into())));
        });
        Ok(())
    }

    /// Opens Streamable HTTP's optional stream, and keeps it open from then on.
    pub async fn open_standalone(self: &Arc<Self>, revision: Option<Revision>) {
        if self.is_sse() {
            return;
        }
        let (opening, opened) = oneshot::channel::<()>();
        let http = self.clone();
        self.pool.tasks.spawn(async move {
            let first = http.get(revision, None).await;
            drop(opening);
            match first {
                Ok(replies) => http.keep_standalone(replies, revision).await,
                Err(fault) => tracing::debug!("the server offers no stream of its own: {fault:?}"),
            }
        });
        drop(timeout(HEAD_WAIT, opened).await);
    }

    async fn keep_standalone(self: &Arc<Self>, first: Replies, revision: Option<Revision>) {
        let (mut stream, mut resumption) = (Ok(first), Resumption::default());
        loop {
            let pause = match &mut stream {
                Ok(replies) => {
                    if let Err(fault @ Fault::NotMcp(_)) = self.relay(replies).await {
                        return tracing::debug!("the server's answer to GET is no stream: {fault:?}");
                    }
                    resumption.after(replies)
                }
                // The stream worked before, so this is the first sign that the server has gone.
                Err(fault @ (Fault::Dial(_) | Fault::SessionLost(_))) => {
                    return self.board.close(fault.clone());
                }
                Err(_) => {
                    resumption.last_id = None;
                    resumption.next_pause()
                }
            };
            sleep(pause).await;
            stream = self.get(revision, resumption.last_id.clone()).await;
        }
    }

    async fn relay(&self, replies: &mut Replies) -> Result<(), Fault> {
        while let Some(text) = replies.next().await? {
            if let Err::<_, Bytes>(text) = self.board.receive(text) {
                self.board.warn(format!("sent an event that is not MCP: {}", String::from_utf8_lossy(&text)));
            }
        }
        Ok(())
    }
}
