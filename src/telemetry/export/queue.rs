//! The bounded queue between the gateway and the export thread, and the batches taken from it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use opentelemetry_sdk::trace::SpanExporter;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{settings::number, trouble::Trouble};
use crate::telemetry::{record::Record, spans};

pub struct Queue {
    /// Discovery has a lane of its own and goes first, so that a flood of calls drops none of it.
    lanes: Mutex<[Lane; 2]>,
    /// Told of the first span in an empty queue, and of a full batch.
    wake: Notify,
    room: usize,
    batch: usize,
    delay: Duration,
    trouble: Arc<Trouble>,
}

#[derive(Default)]
struct Lane {
    records: VecDeque<Record>,
    spans: usize,
}

impl Queue {
    pub fn from_env(trouble: Arc<Trouble>) -> Self {
        let room = number("OTEL_BSP_MAX_QUEUE_SIZE", 8192).max(1);
        Self {
            lanes: Mutex::default(),
            wake: Notify::new(),
            room,
            batch: number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512).clamp(1, room),
            delay: Duration::from_millis(number("OTEL_BSP_SCHEDULE_DELAY", 1000) as u64),
            trouble,
        }
    }

    pub fn push(&self, record: Record) {
        let mut lanes = self.lanes.lock();
        let (before, spans) = (waiting(&lanes), record.spans());
        let lane = &mut lanes[usize::from(matches!(record, Record::Call(_)))];
        if lane.spans >= self.room {
            drop(lanes);
            self.trouble.metrics.dropped(spans);
            return self.trouble.report(format_args!("the collector is {} spans behind", self.room));
        }
        lane.spans += spans;
        lane.records.push_back(record);
        drop(lanes);
        if before == 0 || (before < self.batch && before + spans >= self.batch) {
            self.wake.notify_one();
        }
    }

    /// Exports batches until `stop` has come and nothing is left. An empty queue sets no timer.
    pub async fn drain_into(&self, exporter: impl SpanExporter, stop: &CancellationToken) {
        loop {
            stop.run_until_cancelled(self.holds(1)).await;
            tokio::select! {
                () = self.holds(self.batch) => {}
                () = sleep(self.delay) => {}
                () = stop.cancelled() => {}
            }
            let batch = spans::build(&self.take_batch());
            if batch.is_empty() {
                return;
            }
            let spans = batch.len();
            if !self.trouble.check(exporter.export(batch).await) {
                self.trouble.metrics.dropped(spans);
            }
        }
    }

    async fn holds(&self, spans: usize) {
        while waiting(&self.lanes.lock()) < spans {
            self.wake.notified().await;
        }
    }

    fn take_batch(&self) -> Vec<Record> {
        let (mut records, mut spans) = (Vec::new(), 0);
        for lane in self.lanes.lock().iter_mut() {
            while spans < self.batch
                && let Some(record) = lane.records.pop_front()
            {
                spans += record.spans();
                lane.spans -= record.spans();
                records.push(record);
            }
        }
        records
    }
}

fn waiting(lanes: &[Lane; 2]) -> usize {
    lanes[0].spans + lanes[1].spans
}
