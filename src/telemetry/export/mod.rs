//! Export over OTLP, on a thread of its own, so that a collector can cost a call no time.

mod exporters;
mod metrics;
mod partial;
mod queue;
mod settings;
mod trouble;

use std::{ops::Deref, sync::Arc, thread, time::Duration};

use opentelemetry::{
    Context,
    trace::{SpanKind, TraceContextExt, TraceState},
};
use opentelemetry_sdk::trace::{Config, SamplingDecision, ShouldSample};
use tokio::{
    runtime::{self, Runtime},
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::{
    queue::Queue,
    settings::Signal,
    trouble::{Error, Trouble},
};
use super::{SpanRef, metrics::Metrics, record::Record};
use crate::tasks;

/// How long an exit waits for the collector. The log's own flush has to fit in 2 s as well.
const EXIT_LIMIT: Duration = Duration::from_millis(1500);

pub struct Export {
    pub spans: Option<Spans>,
    trouble: Arc<Trouble>,
    stop: DropGuard,
    stopped: CancellationToken,
}

/// The way in for spans.
pub struct Spans {
    sampler: Box<dyn ShouldSample>,
    queue: Arc<Queue>,
}

impl Export {
    pub fn from_env(metrics: &Arc<Metrics>) -> Option<Self> {
        if !Signal::Traces.is_wanted() && !Signal::Metrics.is_wanted() {
            return None;
        }
        match Self::start(metrics) {
            Ok(export) => Some(export),
            Err(error) => {
                tracing::warn!("nothing is exported: {error}");
                None
            }
        }
    }

    fn start(metrics: &Arc<Metrics>) -> Result<Self, Error> {
        let trouble = Arc::new(Trouble::new(metrics.clone()));
        let runtime = Detached(Some(runtime::Builder::new_current_thread().enable_all().build()?));
        let entered = runtime.enter();
        let exporter = Signal::Traces.is_wanted().then(|| exporters::for_spans(&trouble)).transpose()?;
        let provider =
            Signal::Metrics.is_wanted().then(|| metrics::provider(metrics, &trouble)).transpose()?;
        drop(entered);
        let queue = Arc::new(Queue::from_env(trouble.clone()));
        let spans =
            exporter.is_some().then(|| Spans { sampler: Config::default().sampler, queue: queue.clone() });

        let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
        let (stopping, done) = (stop.clone(), stopped.clone().drop_guard());
        thread::Builder::new().spawn(move || {
            let spans = async {
                if let Some(exporter) = exporter {
                    queue.drain_into(exporter, &stopping).await;
                }
            };
            let metrics = async {
                stopping.cancelled().await;
                if let Some(provider) = provider {
                    // The last export reports its own failure.
                    tasks::blocking(move || provider.shutdown()).await.ok();
                }
            };
            runtime.block_on(async { tokio::join!(spans, metrics) });
            drop(done);
        })?;
        Ok(Self { spans, trouble, stop: stop.drop_guard(), stopped })
    }

    pub async fn shutdown(&self) {
        self.stop.token().cancel();
        if timeout(EXIT_LIMIT, self.stopped.cancelled()).await.is_err() {
            self.trouble.report(format_args!("the collector had not answered {EXIT_LIMIT:?} after the end"));
            self.stopped.cancel();
        }
    }
}

/// A runtime that may be dropped inside another, which forbids the wait in a plain drop.
struct Detached(Option<Runtime>);

impl Deref for Detached {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        self.0.as_ref().expect("it is taken only by the drop")
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Spans {
    /// Asks the sampler that `OTEL_TRACES_SAMPLER` chose.
    pub fn samples(&self, span: SpanRef, parent: Option<SpanRef>) -> bool {
        let parent =
            parent.map(|parent| Context::new().with_remote_span_context(parent.context(TraceState::NONE)));
        let verdict =
            self.sampler.should_sample(parent.as_ref(), span.trace, "", &SpanKind::Server, &[], &[]);
        verdict.decision == SamplingDecision::RecordAndSample
    }

    pub fn push(&self, record: Record) {
        self.queue.push(record);
    }
}
