//! The table of `docs/performance.md`.

use std::collections::HashMap;

use crate::Figure;

/// The name of each row, and what the manual calls it.
pub const ROWS: [(&str, &str); 22] = [
    ("call-100B/http-http/old-old/1c", "A small call, 1 connection"),
    ("call-100B/http-http/old-old/16c", "A small call"),
    ("call-100B/http-http/old-old/256c", "A small call, 256 connections"),
    ("call-100B/http-http/new-old/16c", "A small call, bridged from a stateless client"),
    ("call-100B/http-http/old-old/16c/team", "A small call with a JWT, rules, a rate and the audit log"),
    ("call-100B/http-http/old-old/16c/replicas", "The same through three replicas and Valkey"),
    ("call-100B/stdio-stdio/old-old/1c", "A small call on stdio, one at a time"),
    ("call-100KB/http-http/old-old/16c", "100 KB of text in the result"),
    ("call-10MB/http-http/old-old/1c", "10 MB of text in the result, 1 connection"),
    ("arguments-100KB-records/http-http/old-old/16c", "100 KB of arguments, as 1,000 objects"),
    ("structured-100KB-records/http-http/old-old/16c", "100 KB of `structuredContent`, as 1,000 objects"),
    ("progress-100/http-sse/old-old/16c", "A call that reports its progress 100 times"),
    ("list-200/http-http/old-old/16c", "A list of 200 tools"),
    ("search/10000-tools", "A search among 10,000 tools"),
    ("memory/wrapper", "A wrapper's memory"),
    ("memory/256-connections", "Peak memory under 256 connections"),
    ("start/one-server", "From the launch to the first answer"),
    ("wrappers/status", "`rollcall status`"),
    ("wrappers/hook", "`rollcall hook`"),
    ("history/1000000-calls", "`rollcall calls --summary` over a million calls"),
    ("open/200-instant-servers", "`rollcall open` with 200 servers"),
    ("bystander/crash", "A small call, while another server dies under 1,000 calls"),
];

/// Prints those of the manual's rows that were measured.
pub fn print_table(figures: &HashMap<String, Figure>) {
    println!("| Work | rollcall | Beside others, and the goal |\n|---|---|---|");
    for (name, work) in ROWS {
        if let Some((figure, goal)) = figures.get(name) {
            println!("| {work} | {figure} | {goal} |");
        }
    }
}
