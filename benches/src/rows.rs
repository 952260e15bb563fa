//! The kinds of traffic that are measured.

use std::fmt;

use crate::work::{HUGE, LARGE, SMALL, Shape, Work};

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
    pub setup: Setup,
}

/// How rollcall is set up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setup {
    Plain,
    /// Every span is exported.
    Otlp,
    /// With a JWT, access rules, a rate and the audit log.
    Team,
    /// Three such gateways and their store. Each client deals its requests to them in turn.
    Replicas,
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

pub fn all() -> Vec<Row> {
    use {Era::*, Shape::*, Transport::*};
    let row = |work, front, back, connections| Row {
        work,
        front,
        back,
        connections,
        client_era: Old,
        server_era: Old,
        setup: Setup::Plain,
    };
    let eras = |client_era, server_era, row| Row { client_era, server_era, ..row };
    let with = |setup, row| Row { setup, ..row };
    vec![
        row(SMALL, Http, Http, 1),
        row(SMALL, Http, Http, 16),
        row(SMALL, Http, Http, 256),
        eras(New, New, row(SMALL, Http, Http, 1)),
        eras(New, New, row(SMALL, Http, Http, 16)),
        eras(Old, New, row(SMALL, Http, Http, 16)),
        eras(New, Old, row(SMALL, Http, Http, 16)),
        with(Setup::Otlp, row(SMALL, Http, Http, 16)),
        with(Setup::Team, row(SMALL, Http, Http, 1)),
        with(Setup::Team, row(SMALL, Http, Http, 16)),
        with(Setup::Team, row(SMALL, Http, Http, 256)),
        with(Setup::Replicas, row(SMALL, Http, Http, 16)),
        with(Setup::Replicas, eras(New, New, row(SMALL, Http, Http, 16))),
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
        row(Work::Arguments(Records(100_000)), Http, Http, 1),
        row(Work::Arguments(Records(100_000)), Http, Http, 16),
        row(Work::Arguments(Records(100_000)), Stdio, Stdio, 1),
        row(Work::Arguments(Records(1_000_000)), Http, Http, 1),
        row(Work::Arguments(Text(100_000)), Http, Http, 16),
        row(Work::Arguments(Deep(100_000)), Http, Http, 16),
        row(Work::Structured(Records(100_000)), Http, Http, 1),
        row(Work::Structured(Records(100_000)), Http, Http, 16),
        row(Work::Structured(Records(100_000)), Stdio, Stdio, 1),
        row(Work::Structured(Records(1_000_000)), Http, Http, 1),
        row(Work::Structured(Deep(100_000)), Http, Http, 16),
        row(Work::Image(500_000), Http, Http, 1),
        row(Work::Image(5_000_000), Http, Http, 1),
        row(Work::Read(100_000), Http, Http, 16),
        row(Work::Read(1_000_000), Http, Http, 1),
        row(Work::Progress(10), Http, Sse, 16),
        row(Work::Progress(100), Http, Sse, 16),
        row(Work::Logs(10), Http, Sse, 16),
        row(Work::Logs(100), Http, Sse, 16),
        eras(New, Old, row(Work::Question, Stdio, Stdio, 1)),
        eras(Old, New, row(Work::Question, Stdio, Stdio, 1)),
        row(Work::List(20), Http, Http, 16),
        row(Work::List(200), Http, Http, 16),
        eras(New, New, row(Work::List(200), Http, Http, 16)),
        row(Work::List(10_000), Http, Http, 1),
    ]
}

impl Row {
    /// The other setup that rollcall is compared with, in place of other gateways, and the most that it may cost
    /// as a multiple of that.
    pub fn baseline(&self) -> Option<(Setup, f64)> {
        match self.setup {
            Setup::Plain | Setup::Team => None,
            Setup::Otlp => Some((Setup::Plain, 2.0)),
            Setup::Replicas => Some((Setup::Team, 3.0)),
        }
    }

    /// The most that rollcall may cost, as a multiple of nginx, where there is a target.
    pub fn most_of_nginx(&self) -> Option<f64> {
        match self.work {
            _ if self.front != Transport::Http || self.back != Transport::Http => None,
            SMALL if self.setup == Setup::Team => Some(2.0),
            SMALL => Some(1.5),
            LARGE => Some(4.0),
            Work::Arguments(Shape::Records(100_000)) => Some(3.0),
            Work::Structured(Shape::Records(100_000)) => Some(2.5),
            Work::List(200) => Some(1.0),
            _ => None,
        }
    }

    /// The most that rollcall may cost, as a share of the best other MCP gateway, where there is a target.
    pub fn most_of_peer(&self) -> Option<f64> {
        let share = if self.connections == 1 { 1.0 / 2.0 } else { 1.0 / 3.0 };
        matches!(self.work, Work::Call(_) | Work::List(_)).then_some(share)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { work, front, back, client_era, server_era, connections, setup } = self;
        let setup = if *setup == Setup::Plain { String::new() } else { format!("/{setup:?}").to_lowercase() };
        let way = format!("{front:?}-{back:?}/{client_era:?}-{server_era:?}").to_lowercase();
        write!(f, "{work}/{way}/{connections}c{setup}")
    }
}
