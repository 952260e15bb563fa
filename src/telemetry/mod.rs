//! Spans, metrics, logs, events and the recorder.
