//! One metric and its series, of which there is a bounded number.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::OnceLock,
};

use foldhash::{HashMap, quality::FixedState};
use opentelemetry::{KeyValue, metrics::Histogram};
use parking_lot::Mutex;

use crate::{report::redact::clean, telemetry::names};

/// The upper bounds of the histograms' buckets, in seconds, as the MCP conventions advise.
pub const BOUNDS: [f64; 14] = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1., 2., 5., 10., 30., 60., 120., 300.];

/// Past this many series, the new ones of a counter or histogram are added up in one.
pub const MAX_SERIES: usize = 1999;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
    /// Of seconds.
    Histogram,
}

/// The labels of a series. Those with an empty value are left out.
pub type Labels<'a> = [(&'static str, &'a str)];

pub struct Family {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: Kind,
    /// By the hash of their labels, so that finding one allocates nothing.
    series: Mutex<HashMap<u64, Series>>,
    /// The SDK can read counters and gauges when it exports, but must be told a histogram's every value.
    pub mirror: OnceLock<Histogram<f64>>,
}

#[derive(Clone)]
pub struct Series {
    pub labels: Vec<KeyValue>,
    /// A counter's total, a gauge's value, or the sum of a histogram's values.
    pub value: f64,
    /// How many of a histogram's values fell in each bucket alone; the last has no upper bound.
    pub buckets: Vec<u64>,
}

impl Family {
    pub fn new(kind: Kind, name: &'static str, help: &'static str) -> Self {
        Self { name, help, kind, series: Mutex::default(), mirror: OnceLock::new() }
    }

    /// Adds to a counter, sets a gauge, or enters a value in a histogram.
    pub fn record(&self, labels: &Labels<'_>, value: f64) {
        let mut all = self.series.lock();
        let (mut labels, mut key) = (labels, hash(labels));
        // Gauges are per configured server, which bounds them.
        if self.kind != Kind::Gauge && all.len() >= MAX_SERIES && !all.contains_key(&key) {
            labels = &[(names::OVERFLOW, "true")];
            key = hash(labels);
        }
        let series = all.entry(key).or_insert_with(|| {
            let given = labels.iter().filter(|(_, value)| !value.is_empty());
            Series {
                labels: given.map(|(key, value)| KeyValue::new(*key, clean(value))).collect(),
                value: 0.,
                buckets: vec![0; if self.kind == Kind::Histogram { BOUNDS.len() + 1 } else { 0 }],
            }
        });
        series.value = if self.kind == Kind::Gauge { value } else { series.value + value };
        if self.kind == Kind::Histogram {
            series.buckets[BOUNDS.iter().take_while(|bound| value > **bound).count()] += 1;
            if let Some(mirror) = self.mirror.get() {
                mirror.record(value, &series.labels);
            }
        }
    }

    pub fn remove(&self, labels: &Labels<'_>) {
        self.series.lock().remove(&hash(labels));
    }

    pub fn snapshot(&self) -> Vec<Series> {
        self.series.lock().values().cloned().collect()
    }
}

/// A family's labels always come in the same order, so their values alone tell its series apart.
fn hash(labels: &Labels<'_>) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for (_, value) in labels {
        value.hash(&mut hasher);
    }
    hasher.finish()
}
