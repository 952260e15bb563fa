rule_files: [alerts.yaml]

tests:
  - name: a healthy gateway raises nothing
    interval: 1m
    input_series:
      - { series: 'rollcall_server_state{mcp_server_name="a", rollcall_state="ready"}', values: 1+0x30 }
      - { series: 'rollcall_server_state{mcp_server_name="a", rollcall_state="failed"}', values: 0+0x30 }
      - { series: 'mcp_server_operation_duration_seconds_count{mcp_server_name="a"}', values: 0+9x30 }
      - { series: 'mcp_server_operation_duration_seconds_count{mcp_server_name="a", error_type="tool_error"}', values: 0+9x30 }
      - { series: 'rollcall_guard_events_total{rollcall_event_kind="no_progress"}', values: 1+0x30 }
    alert_rule_test:
      - { eval_time: 30m, alertname: McpServerDown }
      - { eval_time: 30m, alertname: McpCallsFailing }
      - { eval_time: 30m, alertname: AgentMakesNoProgress }

  - name: every rule fires on its fault
    interval: 1m
    input_series:
      - { series: 'rollcall_server_state{mcp_server_name="a", rollcall_state="failed"}', values: 1+0x30 }
      - { series: 'rollcall_server_state{mcp_server_name="b", rollcall_state="degraded"}', values: 1+0x30 }
      - { series: 'rollcall_discovery_failures_total{mcp_server_name="a", mcp_discovery_stage="connect", error_type="timeout"}', values: 0+1x30 }
      - { series: 'mcp_server_operation_duration_seconds_count{mcp_server_name="a"}', values: 0+4x30 }
      - { series: 'mcp_server_operation_duration_seconds_count{mcp_server_name="a", error_type="timeout"}', values: 0+1x30 }
      - { series: 'rollcall_guard_events_total{rollcall_event_kind="no_progress"}', values: _x27 1 1 1 }
      - { series: rollcall_export_dropped_spans_total, values: 0+5x30 }
    alert_rule_test:
      - eval_time: 30m
        alertname: McpServerDown
        exp_alerts:
          - exp_labels: { severity: critical, mcp_server_name: a, rollcall_state: failed }
            exp_annotations:
              summary: "a has failed, so agents lack its tools"
              description: "`rollcall status` gives the stage, the cause and the fix."
      - eval_time: 30m
        alertname: McpServerDegraded
        exp_alerts:
          - exp_labels: { severity: warning, mcp_server_name: b, rollcall_state: degraded }
            exp_annotations:
              summary: "b is usable, but one of its lists fails"
      - eval_time: 30m
        alertname: McpServerKeepsFailing
        exp_alerts:
          - exp_labels: { severity: warning, mcp_server_name: a, mcp_discovery_stage: connect, error_type: timeout }
            exp_annotations:
              summary: "a keeps failing at connect: timeout"
              description: "`rollcall explain timeout` lists the fixes."
      - eval_time: 30m
        alertname: McpCallsFailing
        exp_alerts:
          - exp_labels: { severity: warning, mcp_server_name: a }
            exp_annotations:
              summary: "20% of the calls to a fail"
              description: "`rollcall trace --failed --server a` shows why."
      - eval_time: 30m
        alertname: AgentMakesNoProgress
        exp_alerts:
          - exp_labels: { severity: info, rollcall_event_kind: no_progress }
            exp_annotations:
              summary: "An agent repeats a call and gets the same answer"
              description: "`rollcall sessions` names it, and `rollcall steer` speaks to it."
      - eval_time: 30m
        alertname: RollcallLosesSpans
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "Spans do not reach the collector"
              description: "The gateway's log gives the reason."
