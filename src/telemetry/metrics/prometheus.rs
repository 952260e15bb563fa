//! The metrics in Prometheus's text format, named as OpenTelemetry's own exporters would name them.

use std::fmt::{self, Write};

use super::family::{BOUNDS, Family, Kind, Series};

/// The media type of Prometheus's text format.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn text(families: &[&Family]) -> String {
    let mut text = String::new();
    for family in families {
        write_family(&mut text, family).expect("a string takes any text");
    }
    text
}

fn write_family(out: &mut String, family: &Family) -> fmt::Result {
    let (suffix, kind) = match family.kind {
        Kind::Counter => ("_total", "counter"),
        Kind::Gauge => ("", "gauge"),
        Kind::Histogram => ("_seconds", "histogram"),
    };
    let name = family.name.replace('.', "_") + suffix;
    writeln!(out, "# HELP {name} {}\n# TYPE {name} {kind}", family.help)?;
    let mut all: Vec<_> = family.snapshot().into_iter().map(|series| (labels(&series), series)).collect();
    all.sort_by(|one, other| one.0.cmp(&other.0));
    for (labels, series) in all {
        let braced = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        if family.kind != Kind::Histogram {
            writeln!(out, "{name}{braced} {}", series.value)?;
            continue;
        }
        let mut count = 0;
        for (bound, within) in BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]).zip(series.buckets) {
            count += within;
            writeln!(out, "{name}_bucket{{{labels},le=\"{bound}\"}} {count}")?;
        }
        writeln!(out, "{name}_sum{braced} {}\n{name}_count{braced} {count}", series.value)?;
    }
    Ok(())
}

/// Line breaks need no escape here: label values are cleaned of control characters.
fn labels(series: &Series) -> String {
    let pairs = series.labels.iter().map(|label| {
        let value = label.value.as_str().replace('\\', r"\\").replace('"', r#"\""#);
        format!("{}=\"{value}\"", label.key.as_str().replace('.', "_"))
    });
    pairs.collect::<Vec<_>>().join(",")
}
