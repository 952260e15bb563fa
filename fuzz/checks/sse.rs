//! The event-stream parser, fed in chunks, against a plain reading of the whole stream.

use crate::wire::sse::Parser;

type Event = (Vec<u8>, Vec<u8>);

pub fn check(input: &[u8]) {
    let [chunk, limit, stream @ ..] = input else { return };
    let (chunk, limit) = (usize::from(*chunk) + 1, usize::from(*limit));

    let expected = read_whole(stream);
    assert_eq!(read_in_chunks(stream, chunk, usize::MAX), expected);

    let within_limit = read_in_chunks(stream, chunk, limit);
    let mut remaining = expected.iter();
    assert!(within_limit.iter().all(|(_, data)| remaining.any(|(_, whole)| whole == data)));
    assert!(within_limit.iter().all(|(_, data)| data.len() <= limit));
}

/// Passes over the events that are too long.
fn read_in_chunks(stream: &[u8], chunk: usize, limit: usize) -> Vec<Event> {
    let mut parser = Parser::new(limit);
    let mut events = Vec::new();
    for chunk in stream.chunks(chunk) {
        parser.push(chunk);
        loop {
            match parser.next_event() {
                Ok(Some(event)) => events.push((event.name.to_vec(), event.data.to_vec())),
                Ok(None) => break,
                Err(_) => {}
            }
        }
    }
    let last_id = parser.last_id.clone();
    parser.finish();
    assert_eq!(parser.last_id, last_id);
    events
}

/// The HTML standard's reading, except that any line may start with a byte order mark and that
/// events with empty data are skipped.
fn read_whole(mut stream: &[u8]) -> Vec<Event> {
    let mut events = Vec::new();
    let (mut name, mut data) = (&[][..], Vec::<&[u8]>::new());
    while let Some(end) = stream.iter().position(|byte| b"\r\n".contains(byte)) {
        let line = stream[..end].strip_prefix("\u{feff}".as_bytes()).unwrap_or(&stream[..end]);
        stream = stream[end..].strip_prefix(b"\r\n").unwrap_or(&stream[end + 1..]);
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let (field, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        if line.is_empty() {
            events.push((std::mem::take(&mut name).to_vec(), std::mem::take(&mut data).join(&b'\n')));
        } else if field == b"event" {
            name = value;
        } else if field == b"data" {
            data.push(value);
        }
    }
    events.retain(|(_, data)| !data.is_empty());
    events
}
