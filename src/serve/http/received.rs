//! A request that has been let in, and read to its end.

use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use http::{Request, StatusCode, request::Parts};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};

use super::{
    activity::{Answering, ConnectionActivity},
    rejection::Rejection,
};
use crate::{
    serve::inbound::{over_budget, too_large},
    tasks::Charge,
    wire,
};

pub(super) struct Received {
    pub head: Parts,
    pub text: Bytes,
    pub answering: Answering,
}

impl Received {
    pub async fn read(
        request: Request<Incoming>,
        limit: usize,
        charge: Charge,
        activity: &Arc<ConnectionActivity>,
    ) -> Result<Self, Rejection> {
        let (head, body) = request.into_parts();
        let (text, answering) = (read(body, limit, charge).await, activity.received());
        Ok(Self { head, text: text?, answering })
    }
}

/// Copies the body, so that a call in flight does not hold on to hyper's read buffer.
async fn read(mut body: Incoming, limit: usize, mut charge: Charge) -> Result<Bytes, Rejection> {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let (mut text, mut length, mut chunk) = (Ok(BytesMut::new()), 0, Bytes::new());
    loop {
        length += chunk.len();
        let needed = announced.max(length);
        if needed > limit {
            return Err(Rejection(StatusCode::PAYLOAD_TOO_LARGE, too_large(limit)));
        }
        // A body that there is no room for is still read to its end: many clients see no answer before that.
        if let Ok(kept) = &mut text {
            match charge.cover(needed).await {
                Ok(()) => {
                    kept.reserve(needed - kept.len());
                    kept.extend_from_slice(&chunk);
                }
                Err(no_room) => text = Err(no_room),
            }
        }
        let Some(frame) = (if body.is_end_stream() { None } else { body.frame().await }) else { break };
        let unreadable =
            |error| Rejection::new(StatusCode::BAD_REQUEST, format!("the body cannot be read: {error}"));
        chunk = frame.map_err(unreadable)?.into_data().unwrap_or_default();
    }
    let text = text.map_err(|no_room| Rejection(StatusCode::SERVICE_UNAVAILABLE, over_budget(no_room)))?;
    let mut text = charge.attach(text.freeze());
    if text.starts_with(wire::BYTE_ORDER_MARK) {
        text.advance(wire::BYTE_ORDER_MARK.len());
    }
    Ok(text)
}
