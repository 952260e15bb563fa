//! Steers and notices in a forwarded answer count as delivered only when the client has been sent them.
//!
//! The replica in between could die with the answer in its memory. So it sends a receipt after its own write,
//! and without one the home puts the notes back for the session's next result.

use std::{
    collections::HashMap,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, Response};
use http_body_util::BodyExt;
use parking_lot::Mutex;

use super::other::{OtherReplica, USUAL_TARGET};
use crate::{
    guard::Delivery,
    relay::Outgoing,
    serve::http::body::{Body, Chunk},
    upstream::dial::HttpRequest,
};

/// On an answer it asks for a receipt, and on a request it is one. Its value is a random number.
pub(super) static RECEIPT: HeaderName = HeaderName::from_static("rollcall-receipt");

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Receipts(Mutex<HashMap<u64, (Vec<Delivery>, Instant)>>);

pub(super) fn token_in(headers: &HeaderMap) -> Option<u64> {
    headers.get(&RECEIPT)?.to_str().ok()?.parse().ok()
}

pub(super) async fn send(home: Arc<OtherReplica>, token: u64) {
    let receipt = HttpRequest::new(Method::POST, &HeaderMap::new(), Bytes::new());
    match home.send(USUAL_TARGET, &receipt.with(RECEIPT.clone(), token.into())).await {
        Ok(answer) => answer.body.discard(),
        Err(error) => {
            tracing::warn!("replica {} may repeat a steer, as it cannot be told: {error}", home.address)
        }
    }
}

impl Receipts {
    /// The same answer, which asks for a receipt if it may carry notes.
    pub fn ask_in(self: &Arc<Self>, answer: Response<Body>) -> Response<Body> {
        let ((mut head, body), token) = (answer.into_parts(), rand::random());
        let body = match body {
            Body::Whole(Some(mut message)) if !message.deliveries.is_empty() => {
                self.hold(token, &mut message);
                Body::Whole(Some(message))
            }
            Body::Events(_) => {
                let receipts = self.clone();
                let hold = move |mut chunk: Chunk| {
                    receipts.hold(token, &mut chunk.message);
                    chunk
                };
                Body::Other(body.map_frame(move |frame| frame.map_data(&hold)).boxed_unsync())
            }
            body => return Response::from_parts(head, body),
        };
        head.headers.insert(&RECEIPT, token.into());
        Response::from_parts(head, body)
    }

    fn hold(&self, token: u64, message: &mut Outgoing) {
        if !message.deliveries.is_empty() {
            self.0.lock().insert(token, (mem::take(&mut message.deliveries), Instant::now()));
        }
    }

    pub fn receive(&self, token: u64) {
        let held = self.0.lock().remove(&token);
        held.into_iter().flat_map(|(notes, _)| notes).for_each(Delivery::confirm);
    }

    /// Puts back the notes whose receipt is overdue.
    pub fn expire(&self) {
        let overdue = self.0.lock().extract_if(|_, (_, since)| since.elapsed() > PATIENCE).count();
        if overdue > 0 {
            tracing::warn!(
                "no receipt came for {overdue} forwarded answers, so their steers and notices wait again"
            );
        }
    }
}
