//! An HTTP server on loopback whose answers a test writes.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use crate::*;

pub struct Service {
    pub origin: String,
    pub requests: Feed<Request>,
    has_ended: Arc<AtomicBool>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// By their names in lowercase.
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Service {
    /// `answer` gives the status and the body.
    pub fn start(answer: impl Fn(&Request) -> (u16, Value) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let service = Self { origin, requests: Feed::default(), has_ended: Arc::default() };
        let (requests, has_ended, answer) =
            (service.requests.clone(), service.has_ended.clone(), Arc::new(answer));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten().take_while(|_| !has_ended.load(Ordering::SeqCst))
            {
                let (requests, answer) = (requests.clone(), answer.clone());
                thread::spawn(move || {
                    let request = read(&stream)?;
                    let (status, body) = answer(&request);
                    requests.push(request);
                    let body = if body.is_null() { String::new() } else { body.to_string() };
                    let head = "Content-Type: application/json\r\nConnection: close";
                    let answer = format!(
                        "HTTP/1.1 {status} -\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}",
                        body.len()
                    );
                    stream.write_all(answer.as_bytes()).ok()
                });
            }
        });
        service
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::SeqCst);
        drop(TcpStream::connect(self.origin.trim_start_matches("http://")));
    }
}

fn read(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut body = String::new();
    reader
        .take(headers.get("content-length").map_or(0, |it| it.parse().unwrap()))
        .read_to_string(&mut body)
        .ok()?;
    Some(Request { path, headers, body })
}
