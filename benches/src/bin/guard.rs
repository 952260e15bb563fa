//! The session guard, measured alone: its time for one call, and its memory as sessions come and go.
//!
//! `cargo run --release -p rollcall-bench --bin guard`. It fails if a budget is missed.

use std::{error::Error, fmt::Write, fs, hint::black_box, time::Instant};

use futures_util::FutureExt;
use rollcall::{
    Telemetry,
    config::GuardSettings,
    internal::{
        Admission, Arguments, Call, Carrier, ConnectionKey, Guard, Object, Outcome, OutputShape, Span,
    },
};
use serde_json::{Value, json};

const SMALL_CALL_NANOS: f64 = 2000.0;
/// What memory may grow by between the 100,000th session and the millionth.
const GROWTH: f64 = 1.05;

struct Bench {
    guard: Guard,
    trace: Span,
}

impl Bench {
    fn new() -> Self {
        let telemetry = Telemetry::default();
        let trace = telemetry.call("tools/call", Carrier::default(), Carrier::default());
        Self { guard: Guard::new(&GuardSettings::default(), None, telemetry), trace }
    }

    /// All that the guard does for a call that needs no note.
    fn call(&mut self, call: Call<'_>, outcome: &mut Outcome) {
        let call = Call { client: "bench", server: "files", tool: "files__read", ..call };
        let Admission::Admitted(ticket) = self.guard.begin(&call) else {
            panic!("the call was not admitted")
        };
        let delivery = ticket.finish(outcome, OutputShape::Open, &mut self.trace).now_or_never();
        assert!(matches!(delivery, Some(None)), "the call waited, or got a note");
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (early, late) = memory()?;

    let named =
        |sessions| (0..sessions).map(|n| json!({"rollcall/session": format!("session-{n}")})).collect();
    let small = json!({"path": "src/main.rs", "limit": 200});
    let mut slowest = 0f64;
    for (name, metas) in [
        ("small call, keyed by its connection", vec![json!({"progressToken": 1})]),
        ("small call, one named session", named(1)),
        ("small call, 256 named sessions", named(256)),
    ] {
        slowest = slowest.max(time(name, &metas, &small, 100, 50_000));
    }
    time("100 KB result", &named(1), &small, 100_000, 2000);

    if slowest > SMALL_CALL_NANOS {
        return Err(format!("a small call took {slowest:.0} ns, and the budget is {SMALL_CALL_NANOS}").into());
    }
    if late > early * GROWTH {
        return Err(format!("memory grew from {early:.1} MB to {late:.1} MB").into());
    }
    Ok(())
}

/// Prints and gives the median nanoseconds of a call, over rounds of `calls` calls.
fn time(name: &str, metas: &[Value], arguments: &Value, result_bytes: usize, calls: usize) -> f64 {
    let (mut bench, connection) = (Bench::new(), ConnectionKey::new("connection"));
    let metas: Vec<_> = metas.iter().map(Object::of).collect();
    // More distinct calls than a ledger holds, so that it and the ring are always full and turning over.
    let distinct = |n| {
        let mut arguments = arguments.clone();
        arguments["offset"] = json!(n);
        parse(&arguments)
    };
    let arguments: Vec<_> = (0..41).map(distinct).collect();
    let mut outcome = Ok(result(result_bytes));
    let mut inputs = metas.iter().cycle().zip(arguments.iter().cycle());
    let mut rounds = [(); 21].map(|()| {
        let start = Instant::now();
        for (meta, arguments) in inputs.by_ref().take(calls) {
            let (meta, connection, arguments) = (Some(meta), Some(&connection), Some(arguments));
            bench.call(black_box(Call { meta, connection, arguments, ..Call::default() }), &mut outcome);
        }
        start.elapsed().as_nanos() as f64 / calls as f64
    });
    rounds.sort_by(f64::total_cmp);
    let median = rounds[rounds.len() / 2];
    println!("{name:40} {:9.2} µs", median / 1000.0);
    median
}

/// Resident megabytes after 100,000 distinct sessions and after a million.
fn memory() -> Result<(f64, f64), Box<dyn Error>> {
    let (mut bench, mut outcome, mut name) = (Bench::new(), Ok(result(100)), String::new());
    let mut seen = 0;
    let mut after = |sessions: u32| -> Result<f64, Box<dyn Error>> {
        for number in std::mem::replace(&mut seen, sessions)..sessions {
            name.clear();
            write!(name, "session-{number}")?;
            bench.call(Call { session_header: Some(&name), ..Call::default() }, &mut outcome);
        }
        resident(&format!("resident after {sessions} sessions"))
    };
    after(1)?;
    let (early, late) = (after(100_000)?, after(1_000_000)?);

    for session in 0..GuardSettings::default().sessions {
        for call in 0..64 {
            let (name, arguments) = (session.to_string(), parse(&json!({"text": format!("{call:180}")})));
            let (session_header, arguments) = (Some(&*name), Some(&arguments));
            bench.call(Call { session_header, arguments, ..Call::default() }, &mut outcome);
        }
    }
    resident("resident with every ledger full")?;
    Ok((early, late))
}

/// Prints and gives this process's resident megabytes.
fn resident(when: &str) -> Result<f64, Box<dyn Error>> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    let megabytes = kilobytes.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0;
    println!("{when:40} {megabytes:9.2} MB");
    Ok(megabytes)
}

fn result(bytes: usize) -> Object {
    Object::of(&json!({"content": [{"type": "text", "text": "x".repeat(bytes)}], "isError": false}))
}

fn parse(arguments: &Value) -> Arguments {
    Arguments::parse(arguments.to_string()).expect("serde_json writes JSON")
}
