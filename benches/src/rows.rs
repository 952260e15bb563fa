//! The kinds of traffic that are measured.

use std::fmt;

/// One kind of traffic. Its name reads `work/client's transport-server's/client's era-server's/connections`.
#[derive(Clone, Copy)]
pub struct Row {
    pub work: Work,
    pub front: Transport,
    pub back: Transport,
    pub client_era: Era,
    pub server_era: Era,
    /// Each has one request in flight. On stdio they share the pipe.
    pub connections: usize,
    /// Also run rollcall with every span exported.
    pub otlp: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// A call whose result has a text of this many bytes.
    Call(usize),
    /// A list of this many tools.
    List(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transport {
    Stdio,
    Http,
    /// Streamable HTTP that answers with event streams.
    Sse,
    Tls,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    Old,
    New,
}

pub const SMALL: Work = Work::Call(100);
pub const LARGE: Work = Work::Call(100_000);
pub const HUGE: Work = Work::Call(10_000_000);

pub fn all() -> Vec<Row> {
    use {Era::*, Transport::*};
    let row = |work, front, back, connections| Row {
        work,
        front,
        back,
        connections,
        client_era: Old,
        server_era: Old,
        otlp: false,
    };
    let eras = |client_era, server_era, row| Row { client_era, server_era, ..row };
    vec![
        row(SMALL, Http, Http, 1),
        row(SMALL, Http, Http, 16),
        row(SMALL, Http, Http, 256),
        eras(New, New, row(SMALL, Http, Http, 1)),
        eras(New, New, row(SMALL, Http, Http, 16)),
        eras(Old, New, row(SMALL, Http, Http, 16)),
        eras(New, Old, row(SMALL, Http, Http, 16)),
        Row { otlp: true, ..row(SMALL, Http, Http, 16) },
        row(SMALL, Http, Sse, 16),
        row(SMALL, Http, Tls, 16),
        row(SMALL, Http, Stdio, 1),
        row(SMALL, Http, Stdio, 16),
        row(SMALL, Stdio, Stdio, 1),
        eras(New, New, row(SMALL, Stdio, Stdio, 16)),
        row(SMALL, Stdio, Http, 16),
        row(LARGE, Http, Http, 1),
        row(LARGE, Http, Http, 16),
        eras(New, Old, row(LARGE, Http, Http, 16)),
        row(LARGE, Http, Sse, 16),
        row(LARGE, Http, Stdio, 16),
        row(LARGE, Stdio, Stdio, 1),
        row(HUGE, Http, Http, 1),
        row(HUGE, Stdio, Stdio, 1),
        row(Work::List(20), Http, Http, 16),
        row(Work::List(200), Http, Http, 16),
        eras(New, New, row(Work::List(200), Http, Http, 16)),
        row(Work::List(10_000), Http, Http, 1),
    ]
}

impl Row {
    /// The most that rollcall may cost, as a multiple of nginx, where there is a target.
    pub fn most_of_nginx(&self) -> Option<f64> {
        match self.work {
            _ if self.front != Transport::Http || self.back != Transport::Http || self.connections > 16 => {
                None
            }
            SMALL => Some(1.5),
            LARGE => Some(4.0),
            Work::List(200) => Some(1.0),
            _ => None,
        }
    }

    /// The most that rollcall may cost, as a share of the best other MCP gateway.
    pub fn most_of_peer(&self) -> f64 {
        if self.connections == 1 { 1.0 / 2.0 } else { 1.0 / 3.0 }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.work {
            Work::Call(bytes @ 1_000_000..) => write!(f, "call-{}MB", bytes / 1_000_000),
            Work::Call(bytes @ 1000..) => write!(f, "call-{}KB", bytes / 1000),
            Work::Call(bytes) => write!(f, "call-{bytes}B"),
            Work::List(tools) => write!(f, "list-{tools}"),
        }?;
        let Self { front, back, client_era, server_era, connections, otlp, .. } = self;
        let otlp = if *otlp { "/otlp" } else { "" };
        f.write_str(
            &format!("/{front:?}-{back:?}/{client_era:?}-{server_era:?}/{connections}c{otlp}").to_lowercase(),
        )
    }
}
