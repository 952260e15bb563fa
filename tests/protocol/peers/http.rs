//! Just enough HTTP/1.1 to send and see exact bytes: one exchange for each connection.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpStream},
};

use http::{HeaderMap, HeaderName};
use url::Url;

use super::{Message, message::PATIENCE};

/// Reads the first line and the headers of a request or a response.
pub fn read_head(reader: &mut impl BufRead) -> Option<(String, HeaderMap)> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let headers = lines.map(|line| {
        let (name, value) = line.split_once(':').unwrap();
        (name.parse::<HeaderName>().unwrap(), value.trim().parse().unwrap())
    });
    Some((first, headers.collect()))
}

/// Reads a body piece by piece, as its headers frame it.
pub fn read_body(mut reader: impl BufRead, headers: &HeaderMap, mut piece: impl FnMut(&[u8])) -> Option<()> {
    let mut exactly = |reader: &mut dyn Read, length: usize| {
        let mut bytes = vec![0; length];
        reader.read_exact(&mut bytes).ok().map(|()| piece(&bytes))
    };
    if let Some(length) = headers.get("content-length") {
        return exactly(&mut reader, length.to_str().unwrap().parse().unwrap());
    }
    while headers.contains_key("transfer-encoding") {
        let size = reader.by_ref().lines().map_while(Result::ok).find(|line| !line.is_empty())?;
        match usize::from_str_radix(&size, 16).unwrap() {
            0 => break,
            size => exactly(&mut reader, size)?,
        }
    }
    Some(())
}

/// A request that has been sent.
pub struct Exchange(TcpStream);

/// The head of a response, with its body still to read.
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    reader: BufReader<TcpStream>,
}

/// Sends a request. Of two headers with one name the later counts, and an empty one is left out.
pub fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Exchange {
    let url = Url::parse(url).unwrap();
    let length = body.len().to_string();
    let usual = [
        ("host", url.authority()),
        ("accept", "application/json, text/event-stream"),
        ("content-type", "application/json"),
        ("content-length", &length),
    ];
    let headers: std::collections::BTreeMap<_, _> = usual.iter().chain(headers).copied().collect();
    let lines = headers.iter().filter(|(_, value)| !value.is_empty());
    let head: String = lines.map(|(name, value)| format!("{name}: {value}\r\n")).collect();

    let mut stream = TcpStream::connect(url.authority()).unwrap();
    stream.set_read_timeout(Some(2 * PATIENCE)).unwrap();
    // The gateway may refuse a request before it has read all of it.
    let _ = stream.write_all(
        format!("{method} {} HTTP/1.1\r\n{head}\r\n{body}", &url[url::Position::BeforePath..]).as_bytes(),
    );
    Exchange(stream)
}

impl Exchange {
    /// Waits for the head of the response. None if the connection ends first.
    pub fn try_response(&self) -> Option<Response> {
        let mut reader = BufReader::new(self.0.try_clone().unwrap());
        let (first, headers) = read_head(&mut reader)?;
        Some(Response { status: first.split(' ').nth(1)?.parse().ok()?, headers, reader })
    }

    #[track_caller]
    pub fn response(&self) -> Response {
        self.try_response().expect("a response")
    }

    pub fn disconnect(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Hands over each message of a JSON body or an event stream as it arrives.
    pub fn each_message(self, mut deliver: impl FnMut(Message)) {
        let is_stream = self.header("content-type") == Some("text/event-stream");
        let mut unread = Vec::new();
        read_body(self.reader, &self.headers, |piece| {
            unread.extend_from_slice(piece);
            if is_stream && unread.ends_with(b"\n") {
                let lines = String::from_utf8(std::mem::take(&mut unread)).unwrap();
                for data in lines.lines().filter_map(|line| line.strip_prefix("data: ")) {
                    deliver(Message::new(data, self.headers.clone()));
                }
            }
        });
        if !is_stream && !unread.is_empty() {
            deliver(Message::new(String::from_utf8(unread).unwrap(), self.headers));
        }
    }

    pub fn messages(self) -> Vec<Message> {
        let mut messages = Vec::new();
        self.each_message(|message| messages.push(message));
        messages
    }

    /// The status and the last message.
    #[track_caller]
    pub fn outcome(self) -> (u16, Message) {
        (self.status, self.messages().pop().expect("a body"))
    }
}
