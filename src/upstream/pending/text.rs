//! What a line, an event or a body from a server turns out to be.

use bytes::Bytes;

use crate::{
    upstream::Fault,
    wire::{Message, PartialEnvelope, json},
};

/// The most messages in one batch.
const MAX_BATCH: usize = 16 * 1024;

/// One text from a server, parsed.
pub enum ServerText {
    Message(Message),
    /// A JSON array of texts that are no batches themselves.
    Batch(Vec<ServerText>),
    /// It was meant as a message, and cannot be used.
    Broken(PartialEnvelope, Fault),
    /// Anything else, such as a line of a log.
    Other(Bytes),
}

impl ServerText {
    pub fn parse(text: &Bytes) -> Self {
        if text.trim_ascii_start().starts_with(b"[")
            && mentions_the_protocol(text)
            && let Ok(batch) = json::elements_up_to(text, MAX_BATCH)
        {
            return Self::Batch(batch.iter().map(Self::parse_one).collect());
        }
        Self::parse_one(text)
    }

    fn parse_one(text: &Bytes) -> Self {
        match Message::parse(text) {
            Ok(Message::Request(request)) if request.method.is_for_servers() => Self::Other(text.clone()),
            Ok(message) => Self::Message(message),
            Err(malformed) => match PartialEnvelope::from_server(text, Some(text)) {
                Some(mut envelope) if mentions_the_protocol(text) => {
                    envelope.id = malformed.id.clone().or(envelope.id);
                    Self::Broken(envelope, Fault::invalid(malformed, text))
                }
                _ => Self::Other(text.clone()),
            },
        }
    }
}

fn mentions_the_protocol(text: &[u8]) -> bool {
    memchr::memmem::find(text, b"\"jsonrpc\"").is_some()
}
