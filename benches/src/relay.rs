//! What a request costs each gateway, measured in alternating rounds.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;

use crate::{
    Figure, Options, Result,
    client::Client,
    contender::{Contender, Started, Upstream},
    megabytes,
    process::Process,
    programs::{self, Programs},
    rows::{Row, Setup},
    verdict,
    work::Task,
};

/// A contender under load.
struct Run {
    started: Started,
    clients: Vec<Client>,
    task: Task,
    warm_up_requests: usize,
    cpu_at_start: Duration,
    latencies: Vec<Duration>,
    elapsed: Duration,
}

struct Figures {
    /// Microseconds for each request.
    cpu: f64,
    per_second: f64,
    p50: Duration,
    p99: Duration,
    peak_memory: u64,
    /// How many arrived at the collector for each request, if spans are exported.
    spans: Option<f64>,
}

/// Returns rollcall's figure in each row.
pub async fn print_table(
    rows: &[Row],
    programs: &Programs,
    options: &Options,
) -> Result<Vec<(String, Figure)>> {
    programs::nginx()?;
    let mut own_figures = Vec::new();
    print_line(["row", "through", "CPU µs", "req/s", "p50 ms", "p99 ms", "peak MB", "CPU target"]);
    print_line(["---", "---", "--:", "--:", "--:", "--:", "--:", "---"]);
    for row in rows {
        let contenders = contenders(row, programs, options.quick);
        let results: Vec<_> =
            contenders.iter().copied().zip(measure(row, &contenders, programs, options).await?).collect();
        for (index, (contender, figures)) in results.iter().enumerate() {
            let row_name = if index == 0 { row.to_string() } else { String::new() };
            let name = match contender {
                Contender::Rollcall(path, _) if programs.rollcall.len() > 1 => &path.to_string_lossy(),
                _ => contender.name(),
            };
            let is_own = matches!(contender, Contender::Rollcall(_, setup) if *setup == row.setup);
            let figures = match figures {
                Ok(figures) => figures,
                Err(error) => {
                    let reason = format!("failed: {:.160}", error.to_string().replace(['\n', '|'], " "));
                    print_line([&row_name, name, "", "", "", "", "", &reason]);
                    own_figures.extend(is_own.then(|| (row.to_string(), (reason, String::new()))));
                    continue;
                }
            };
            let own = |figure: f64| {
                if *contender == Contender::Direct { String::new() } else { format!("{figure:.1}") }
            };
            let standing = if is_own { standing(row, *contender, figures, &results) } else { String::new() };
            let millis = |time: Duration| format!("{:.2}", time.as_secs_f64() * 1e3);
            print_line([
                &row_name,
                name,
                &own(figures.cpu),
                &format!("{:.0}", figures.per_second),
                &millis(figures.p50),
                &millis(figures.p99),
                &own(megabytes(figures.peak_memory)),
                &standing,
            ]);
            own_figures
                .extend(is_own.then(|| (row.to_string(), (format!("{:.1} µs", figures.cpu), standing))));
        }
    }
    println!();
    Ok(own_figures)
}

fn print_line([row, through, cpu, rate, p50, p99, memory, target]: [&str; 8]) {
    println!(
        "| {row:48} | {through:15} | {cpu:>9} | {rate:>7} | {p50:>7} | {p99:>7} | {memory:>7} | {target} |"
    );
}

fn contenders<'a>(row: &Row, programs: &'a Programs, quick: bool) -> Vec<Contender<'a>> {
    let set_up = |setup| programs.rollcall.iter().map(move |binary| Contender::Rollcall(binary, setup));
    if let Some((baseline, _)) = row.baseline() {
        return set_up(baseline).chain(set_up(row.setup)).collect();
    }
    let mut all: Vec<_> = set_up(row.setup).collect();
    all.insert(0, Contender::Nginx);
    if !quick {
        all.insert(0, Contender::Direct);
    }
    all.extend(
        programs
            .peers
            .iter()
            .flat_map(|peers| [Contender::McpProxy(&peers.mcp_proxy), Contender::FastMcp(&peers.fastmcp)]),
    );
    all.retain(|contender| contender.fits(row));
    all
}

/// How rollcall's CPU time compares with the others' in the row, and with its targets.
fn standing(
    row: &Row,
    contender: Contender,
    own: &Figures,
    results: &[(Contender, Result<Figures>)],
) -> String {
    let compare = |label: &str, is_yardstick: &dyn Fn(&Contender) -> bool, most: Option<f64>| {
        let yardsticks = results.iter().filter(|(other, _)| is_yardstick(other));
        let ratio = own.cpu
            / yardsticks.filter_map(|(_, figures)| Some(figures.as_ref().ok()?.cpu)).reduce(f64::min)?;
        let target = most.map(|most| format!(" (≤ {most:.2} {})", verdict(ratio, most))).unwrap_or_default();
        Some(format!("{ratio:.2}× {label}{target}"))
    };
    let parts = match (contender, row.baseline()) {
        (Contender::Rollcall(binary, _), Some((baseline, most))) => [
            compare(
                if baseline == Setup::Plain { "no export" } else { "one gateway" },
                &|other| *other == Contender::Rollcall(binary, baseline),
                Some(most),
            ),
            // One for the client's request and one for the server's.
            own.spans.map(|spans| format!("{spans:.2} spans a call arrived (all 2 {})", verdict(2.0, spans))),
        ],
        _ => [
            compare("nginx", &|other| *other == Contender::Nginx, row.most_of_nginx()),
            compare("best peer", &|other| other.is_peer(), row.most_of_peer()),
        ],
    };
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

async fn measure(
    row: &Row,
    contenders: &[Contender<'_>],
    programs: &Programs,
    options: &Options,
) -> Result<Vec<Result<Figures>>> {
    let (rounds, length) = options.rounds();
    let strict = Upstream::start(row, &programs.mock, false).await?;
    // The peers cannot bridge every pair of eras, so their server speaks whichever they choose.
    let lenient = Upstream::start(row, &programs.mock, true).await?;
    let mut runs = Vec::new();
    for &contender in contenders {
        let upstream = if contender.is_peer() { &lenient } else { &strict };
        runs.push(Run::warm_up(row, contender, upstream).await);
    }
    for _ in 0..rounds {
        for slot in &mut runs {
            if let Ok(run) = slot
                && let Err(error) = run.round(length).await
            {
                *slot = Err(error);
            }
        }
    }
    let mut figures = Vec::new();
    for run in runs {
        figures.push(async { Ok(run?.finish().await) }.await);
    }
    Ok(figures)
}

impl Run {
    async fn warm_up(row: &Row, contender: Contender<'_>, upstream: &Upstream) -> Result<Self> {
        let started = contender.start(row, upstream).await?;
        // What does not speak MCP bridges no eras.
        let era = if matches!(contender, Contender::Direct | Contender::Nginx) {
            row.server_era
        } else {
            row.client_era
        };
        let mut clients = started.endpoint.clients(era, row.connections).await?;
        let task = row.work.with_tool(&clients[0].find_tool().await?);
        let warm_up_requests = load(&mut clients, &task, Duration::from_millis(200)).await?.len();
        let cpu_at_start = started.processes.iter().map(Process::cpu).sum();
        Ok(Self {
            started,
            clients,
            task,
            warm_up_requests,
            cpu_at_start,
            latencies: Vec::new(),
            elapsed: Duration::ZERO,
        })
    }

    async fn round(&mut self, length: Duration) -> Result<()> {
        let start = Instant::now();
        self.latencies.extend(load(&mut self.clients, &self.task, length).await?);
        self.elapsed += start.elapsed();
        Ok(())
    }

    /// CPU time is counted between the rounds too, so work that is put off is not missed.
    async fn finish(mut self) -> Figures {
        let processes = self.started.processes;
        let cpu = processes.iter().map(Process::cpu).sum::<Duration>().saturating_sub(self.cpu_at_start);
        let peak_memory = processes.iter().map(Process::peak_memory).sum();
        drop((self.clients, self.started.endpoint));
        for process in processes {
            process.end().await;
        }
        self.latencies.sort_unstable();
        let count = self.latencies.len();
        Figures {
            cpu: cpu.as_secs_f64() * 1e6 / count as f64,
            per_second: count as f64 / self.elapsed.as_secs_f64(),
            p50: self.latencies[count / 2],
            p99: self.latencies[count * 99 / 100],
            peak_memory,
            spans: self
                .started
                .collector
                .map(|it| it.spans() as f64 / (count + self.warm_up_requests) as f64),
        }
    }
}

/// Keeps every client busy for `length`, and returns how long each request took.
pub async fn load(clients: &mut [Client], task: &Task, length: Duration) -> Result<Vec<Duration>> {
    let end = Instant::now() + length;
    let lanes = clients.iter_mut().map(async |client| {
        let mut latencies = Vec::new();
        while latencies.is_empty() || Instant::now() < end {
            let start = Instant::now();
            task.perform(client).await?;
            latencies.push(start.elapsed());
        }
        Result::Ok(latencies)
    });
    Ok(try_join_all(lanes).await?.concat())
}
