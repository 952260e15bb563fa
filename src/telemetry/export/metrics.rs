//! Hands the metrics to the SDK, which exports them every `OTEL_METRIC_EXPORT_INTERVAL`.

use std::{sync::Arc, time::Duration};

use opentelemetry::metrics::{AsyncInstrument, MeterProvider};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::{
    error::OTelSdkResult,
    metrics::{SdkMeterProvider, Temporality, data::ResourceMetrics, exporter::PushMetricExporter},
};
use tokio::runtime::Handle;

use super::{
    exporters,
    trouble::{Error, Trouble},
};
use crate::telemetry::{
    metrics::{BOUNDS, Kind, Metrics},
    spans::{RESOURCE, SCOPE},
};

/// Must be called within the export's runtime.
pub fn provider(metrics: &Arc<Metrics>, trouble: &Arc<Trouble>) -> Result<SdkMeterProvider, Error> {
    let inner = exporters::for_metrics(trouble)?;
    let exporter = OnRuntime { inner, runtime: Handle::current(), trouble: trouble.clone() };
    let provider =
        SdkMeterProvider::builder().with_resource(RESOURCE.clone()).with_periodic_exporter(exporter).build();
    let meter = provider.meter_with_scope(SCOPE.clone());

    for (index, family) in metrics.families().into_iter().enumerate() {
        let metrics = Arc::downgrade(metrics);
        let observe = move |observer: &dyn AsyncInstrument<f64>| {
            for series in metrics.upgrade().iter().flat_map(|metrics| metrics.families()[index].snapshot()) {
                observer.observe(series.value, &series.labels);
            }
        };
        let (name, help) = (family.name, family.help);
        match family.kind {
            Kind::Counter => {
                meter.f64_observable_counter(name).with_description(help).with_callback(observe).build();
            }
            Kind::Gauge => {
                meter.f64_observable_gauge(name).with_description(help).with_callback(observe).build();
            }
            Kind::Histogram => {
                let histogram = meter.f64_histogram(name).with_description(help).with_unit("s");
                family.mirror.get_or_init(|| histogram.with_boundaries(BOUNDS.into()).build());
            }
        }
    }
    Ok(provider)
}

/// The SDK exports from a plain thread, and the exporter's sockets and timers need a runtime.
struct OnRuntime {
    inner: MetricExporter,
    runtime: Handle,
    trouble: Arc<Trouble>,
}

impl PushMetricExporter for OnRuntime {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.trouble.check(self.runtime.block_on(self.inner.export(metrics)));
        // The SDK would log the failure again at every interval.
        Ok(())
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.inner.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.inner.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.inner.temporality()
    }
}
