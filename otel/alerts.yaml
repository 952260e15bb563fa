# A counter's series is born at its first event, where increase() cannot see it rise. The rules that must
# not miss that event also match a series that did not exist a while ago.
groups:
  - name: rollcall
    rules:
      - alert: McpServerDown
        expr: rollcall_server_state{rollcall_state="failed"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.mcp_server_name }} has failed, so agents lack its tools"
          description: "`rollcall status` gives the stage, the cause and the fix."

      - alert: McpServerDegraded
        expr: rollcall_server_state{rollcall_state="degraded"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.mcp_server_name }} is usable, but one of its lists fails"

      - alert: McpServerKeepsFailing
        expr: increase(rollcall_discovery_failures_total[15m]) >= 5
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.mcp_server_name }} keeps failing at {{ $labels.mcp_discovery_stage }}: {{ $labels.error_type }}"
          description: "`rollcall explain {{ $labels.error_type }}` lists the fixes."

      # A tool's own error is an answer to the model, and no fault of the server.
      - alert: McpCallsFailing
        expr: |
          sum by (job, instance, mcp_server_name) (
            rate(mcp_server_operation_duration_seconds_count{mcp_server_name!="", error_type!~"|tool_error"}[5m])
          )
          / sum by (job, instance, mcp_server_name) (rate(mcp_server_operation_duration_seconds_count[5m]))
          > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.mcp_server_name }} fail"
          description: "`rollcall trace --failed --server {{ $labels.mcp_server_name }}` shows why."

      - alert: AgentMakesNoProgress
        expr: |
          increase(rollcall_guard_events_total{rollcall_event_kind="no_progress"}[10m]) > 0
          or (
            rollcall_guard_events_total{rollcall_event_kind="no_progress"}
            unless rollcall_guard_events_total offset 10m
          )
        labels:
          severity: info
        annotations:
          summary: An agent repeats a call and gets the same answer
          description: "`rollcall sessions` names it, and `rollcall steer` speaks to it."

      - alert: RollcallLosesSpans
        expr: increase(rollcall_export_dropped_spans_total[10m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Spans do not reach the collector
          description: The gateway's log gives the reason.
