//! 200 servers with 10,000 tools and 1,000 clients, beside a tenth of each.

use std::time::Duration;

use futures_util::future::try_join_all;
use hyper::{Response, body::Incoming};

use super::Bench;
use crate::{
    Figure, Result,
    client::Client,
    megabytes,
    process::Process,
    rows::Era,
    verdict,
    work::{SMALL, Work},
};

const TOOLS_EACH: usize = 50;

impl Bench<'_> {
    /// At a second start the catalogue is known, so clients call while the servers are still starting.
    pub async fn scale(&self, known: bool) -> Result<Figure> {
        let (tenth, whole) = self.tenth_and_whole(async |servers| self.crowd(servers, known).await).await?;
        let (cpu, memory) = (whole.0 / tenth.0, whole.1 / tenth.1);
        let figure = format!(
            "{:.2} s of CPU, {:.0} MB; {cpu:.1}× and {memory:.1}× a tenth of the size",
            whole.0, whole.1
        );
        Ok((figure, format!("≤ 10× {}", verdict(cpu.max(memory), 10.0))))
    }

    /// The CPU seconds and peak megabytes to start, list ten times, and serve one call to each client.
    async fn crowd(&self, servers: usize, known: bool) -> Result<(f64, f64)> {
        let (gateway, mut clients, _streams) = self.gather(servers, known).await?;
        for client in &mut clients[..10] {
            client.perform(Work::List(servers * TOOLS_EACH), "").await?;
        }
        call_at_once(&mut clients, servers, 0).await?;
        let cost = (gateway.cpu().as_secs_f64(), megabytes(gateway.peak_memory()));
        gateway.end().await;
        Ok(cost)
    }

    /// The servers do the same for each call at either size, so their growth is the machine's.
    pub async fn busy_crowd(&self) -> Result<Figure> {
        let (tenth, whole) = self.tenth_and_whole(async |servers| self.rush(servers).await).await?;
        let figure = format!(
            "{:.0} µs a call, and {:.0} µs at a tenth of the size; the servers' own {:.0} µs and {:.0} µs",
            whole.0, tenth.0, whole.1, tenth.1
        );
        Ok((figure, String::new()))
    }

    /// The CPU microseconds of the gateway, and of its servers, for each call while all clients call at once.
    async fn rush(&self, servers: usize) -> Result<(f64, f64)> {
        let (gateway, mut clients, _streams) = self.gather(servers, false).await?;
        let (before, turns) = ((gateway.cpu(), gateway.children_cpu()), 10);
        for turn in 0..turns {
            call_at_once(&mut clients, servers, turn).await?;
        }
        let each = |spent: Duration| spent.as_secs_f64() * 1e6 / (turns * clients.len()) as f64;
        let cost = (each(gateway.cpu() - before.0), each(gateway.children_cpu() - before.1));
        gateway.end().await;
        Ok(cost)
    }

    /// The costs with 20 servers and with 200, from the round with the median ratio of their first figures.
    async fn tenth_and_whole(
        &self,
        cost: impl AsyncFn(usize) -> Result<(f64, f64)>,
    ) -> Result<((f64, f64), (f64, f64))> {
        let mut rounds = Vec::new();
        for _ in 0..if self.quick { 5 } else { 41 } {
            rounds.push((cost(20).await?, cost(200).await?));
        }
        rounds.sort_by(|a, b| (a.1.0 / a.0.0).total_cmp(&(b.1.0 / b.0.0)));
        Ok(rounds[rounds.len() / 2])
    }

    /// A gateway with five listening clients for each of its servers.
    async fn gather(
        &self,
        servers: usize,
        known: bool,
    ) -> Result<(Process, Vec<Client>, Vec<Response<Incoming>>)> {
        // It is absent in the first round.
        let _ = std::fs::remove_dir_all(self.scratch.path().join("rollcall"));
        if known {
            self.serve(servers, TOOLS_EACH).await?.0.end().await;
        }
        let (gateway, endpoint) = self.serve(servers, TOOLS_EACH).await?;
        let clients = endpoint.clients(Era::Old, 5 * servers).await?;
        let mut streams = Vec::new();
        for client in &clients {
            streams.push(client.listen().await?);
        }
        Ok((gateway, clients, streams))
    }
}

async fn call_at_once(clients: &mut [Client], servers: usize, turn: usize) -> Result<()> {
    let calls = clients
        .iter_mut()
        .enumerate()
        .map(async |(n, client)| client.perform(SMALL, &format!("s{}__blob", (n + turn) % servers)).await);
    try_join_all(calls).await.map(drop)
}
