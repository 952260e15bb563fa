# For the Collector's core or contrib distribution:
#   otelcol --config otel/collector.yaml
#   OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 rollcall serve .mcp.json
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 256
  batch: {}

exporters:
  # `rollcall trace rollcall-traces.json` draws this file. Add your tracing backend beside it.
  file:
    path: rollcall-traces.json
    rotation:
      max_megabytes: 20
      max_backups: 3
  # Lets Prometheus scrape gateways that run on stdio, and so have no /metrics of their own.
  prometheus:
    endpoint: 127.0.0.1:8889

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [file]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [prometheus]
