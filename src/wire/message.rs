//! The JSON-RPC envelope.

use std::{borrow::Cow, fmt};

use bytes::Bytes;

use super::{
    Method, Object, Rope, error,
    json::{self, JsonError, Scanner},
};

/// One JSON-RPC message.
#[derive(Clone, Debug)]
pub enum Message {
    /// Expects a response.
    Request(Request),
    /// Expects nothing.
    Notification(Notification),
    /// Answers a request.
    Response(Response),
}

/// A message that expects a response.
#[derive(Clone, Debug)]
pub struct Request {
    pub id: Id,
    pub method: Method,
    pub params: Object,
}

/// A message that expects nothing.
#[derive(Clone, Debug)]
pub struct Notification {
    pub method: Method,
    pub params: Object,
}

/// The answer to a request. Only an error may lack the id.
#[derive(Clone, Debug)]
pub struct Response {
    pub id: Option<Id>,
    pub outcome: Outcome,
}

/// A response's `result` or its `error`.
pub type Outcome = Result<Object, Object>;

/// A request id as it was spelled: `1` is not `"1"`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id(Bytes);

/// Why a text is not a message.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Malformed {
    /// The JSON-RPC code for this fault.
    pub code: i64,
    /// What is wrong.
    pub reason: String,
    /// The id, if it could be read.
    pub id: Option<Id>,
}

impl Message {
    /// Checks all of `text`, in one pass, and finds the members of the envelope.
    pub fn parse(text: &Bytes) -> Result<Self, Malformed> {
        let mut envelope = Envelope::default();
        if let Err(error) = envelope.scan(text) {
            return Err(Malformed {
                code: error::PARSE_ERROR,
                reason: format!("not JSON: {error}"),
                id: None,
            });
        }
        let id = envelope.id.and_then(|raw| Id::new(text.slice_ref(raw)));
        envelope.into_message(id.clone()).map_err(|reason| Malformed {
            code: error::INVALID_REQUEST,
            reason: format!("not a JSON-RPC message: {reason}"),
            id,
        })
    }

    /// The length of the payload as it arrived, for bounding queues.
    pub fn size(&self) -> usize {
        match self {
            Self::Request(Request { params, .. }) | Self::Notification(Notification { params, .. }) => params,
            Self::Response(Response { outcome: Ok(payload) | Err(payload), .. }) => payload,
        }
        .original()
        .len()
    }
}

#[derive(Default)]
struct Envelope<'a> {
    version: Option<&'a [u8]>,
    id: Option<&'a [u8]>,
    method: Option<&'a [u8]>,
    params: Option<Object>,
    result: Option<Object>,
    error: Option<Object>,
    fault: Option<String>,
}

impl<'a> Envelope<'a> {
    fn scan(&mut self, text: &'a Bytes) -> Result<(), JsonError> {
        let mut scanner = Scanner::new(text)?;
        if scanner.peek() != Some(b'{') {
            self.fault = Some("it is not an object".into());
            return scanner.value().and_then(|_| scanner.finish());
        }
        scanner.object(|scanner, key| {
            let key = match scanner.key_is_escaped() {
                true => Cow::Owned(json::text(&text[key]).unwrap_or_default().into_owned().into_bytes()),
                false => Cow::Borrowed(&text[key.start + 1..key.end - 1]),
            };
            let mut raw =
                |slot: &mut Option<_>| scanner.value().map(|value| slot.replace(&text[value]).is_some());
            let repeated = match key.as_ref() {
                b"jsonrpc" => raw(&mut self.version)?,
                b"id" => raw(&mut self.id)?,
                b"method" => raw(&mut self.method)?,
                b"params" | b"result" | b"error" => self.payload(&key, scanner, text)?,
                _ => scanner.value().map(|_| false)?,
            };
            if repeated {
                self.fault = Some(format!("\"{}\" stands twice", key.escape_ascii()));
            }
            Ok(())
        })?;
        scanner.finish()
    }

    /// Says whether the member was there already. Null counts as absent: some servers spell out both.
    fn payload(&mut self, key: &[u8], scanner: &mut Scanner<'_>, text: &Bytes) -> Result<bool, JsonError> {
        if scanner.peek() != Some(b'{') {
            if &text[scanner.value()?] != b"null" {
                self.fault = Some(format!("\"{}\" is not an object", key.escape_ascii()));
            }
            return Ok(false);
        }
        let slot = match key {
            b"params" => &mut self.params,
            b"result" => &mut self.result,
            _ => &mut self.error,
        };
        Ok(slot.replace(Object::scan(scanner, text)?).is_some())
    }

    fn into_message(self, id: Option<Id>) -> Result<Message, Cow<'static, str>> {
        if let Some(fault) = self.fault {
            return Err(fault.into());
        }
        if self.version != Some(br#""2.0""#) {
            return Err("\"jsonrpc\" is not \"2.0\"".into());
        }
        let Some(method) = self.method else {
            return match (self.result, self.error) {
                (_, Some(error)) => Ok(Message::Response(Response { id, outcome: Err(error) })),
                (Some(result), None) => Ok(Message::Response(Response { id, outcome: Ok(result) })),
                (None, None) => Err("it has no \"method\", \"result\" or \"error\"".into()),
            };
        };
        let method = Method::from(json::text(method).ok_or("\"method\" is not a string")?.as_ref());
        let params = self.params.unwrap_or_default();
        match id {
            Some(id) => Ok(Message::Request(Request { id, method, params })),
            None if self.id.is_some() => Err("\"id\" is not a string or a number".into()),
            None => Ok(Message::Notification(Notification { method, params })),
        }
    }
}

impl Request {
    /// The text of a request with one of rollcall's own ids.
    pub fn encode(id: u64, method: &Method, params: &Object) -> Rope {
        let mut out = Rope::default();
        out.push(br#"{"jsonrpc":"2.0","id":"#);
        out.push(itoa::Buffer::new().format(id).as_bytes());
        finish_call(out, method, params)
    }
}

impl Notification {
    /// A notification without parameters.
    pub fn bare(method: Method) -> Self {
        Self { method, params: Object::default() }
    }

    /// The message as text.
    pub fn encode(&self) -> Rope {
        let mut out = Rope::default();
        out.push(br#"{"jsonrpc":"2.0""#);
        finish_call(out, &self.method, &self.params)
    }
}

fn finish_call(mut out: Rope, method: &Method, params: &Object) -> Rope {
    out.push(br#","method":"#);
    out.push_string(method.as_str());
    out.push(br#","params":"#);
    params.write(&mut out);
    out.push(b"}");
    out
}

impl Response {
    /// The text of the response to `id`.
    pub fn encode(id: Option<&Id>, outcome: &Outcome) -> Rope {
        let mut out = Rope::default();
        out.push(br#"{"jsonrpc":"2.0","id":"#);
        out.push(id.map_or(b"null", |id| &id.0));
        let (Ok(payload) | Err(payload)) = outcome;
        out.push(if outcome.is_ok() { br#","result":"# } else { br#","error":"# });
        payload.write(&mut out);
        out.push(b"}");
        out
    }
}

impl Malformed {
    /// The error response that the sender gets.
    pub fn response(&self) -> Rope {
        Response::encode(self.id.as_ref(), &Err(error::new(self.code, &self.reason)))
    }
}

impl Id {
    /// A raw string or number.
    pub fn new(raw: Bytes) -> Option<Self> {
        matches!(raw.first(), Some(b'"' | b'-' | b'0'..=b'9')).then_some(Self(raw))
    }

    /// The id as JSON.
    pub fn raw(&self) -> &Bytes {
        &self.0
    }

    /// The number, if this could be an id of ours. Some peers give it back as a string or a float.
    pub fn minted(&self) -> Option<u64> {
        let ([b'"', text @ .., b'"'] | text) = &self.0[..];
        let digits = Some(text.strip_suffix(b".0").unwrap_or(text)).filter(|digits| !digits.is_empty())?;
        digits.iter().try_fold(0u64, |number, &digit| {
            number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
        })
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &'static str) -> String {
        let malformed = Message::parse(&text.into()).unwrap_err();
        format!("{} {:?} {malformed}", malformed.code, malformed.id)
    }

    #[test]
    fn a_malformed_message_says_why_and_keeps_its_id() {
        insta::assert_snapshot!([
            refusal(r#"{"jsonrpc":"2.0","id":1,"#),
            refusal("[]"),
            refusal(r#"{"id":"a","method":"ping"}"#),
            refusal(r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#),
            refusal(r#"{"jsonrpc":"2.0","id":2,"method":"ping","m\u0065thod":"tools/call"}"#),
            refusal(r#"{"jsonrpc":"2.0","id":3,"method":"ping","params":[]}"#),
        ].join("\n"), @r#"
        -32700 None not JSON: expected a key at byte 24
        -32600 None not a JSON-RPC message: it is not an object
        -32600 Some("a") not a JSON-RPC message: "jsonrpc" is not "2.0"
        -32600 None not a JSON-RPC message: "id" is not a string or a number
        -32600 Some(2) not a JSON-RPC message: "method" stands twice
        -32600 Some(3) not a JSON-RPC message: "params" is not an object
        "#);
    }
}
