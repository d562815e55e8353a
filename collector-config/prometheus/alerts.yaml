groups:
  # otel-paef tests each window for significance before it raises an alert, so these need no `for`.
  - name: otel-paef-failure-modes
    rules:
      - alert: PaefCascadingErrors
        expr: max by (mode, service, agent, tool, signal) (paef_alert_active{mode="FM-1"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} builds on its own doubtful steps"
          description: Search traces for paef.cascade.flagged=true.
      - alert: PaefSilentToolDegradation
        expr: max by (mode, service, agent, tool, signal) (paef_alert_active{mode="FM-2"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tool }} gives {{ $labels.agent }} incomplete results without an error"
          description: Search traces for paef.tool.state=partial.
      - alert: PaefDistributionCollapse
        expr: max by (mode, service, agent, tool, signal) (paef_alert_active{mode="FM-3"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "The outputs of {{ $labels.agent }} have narrowed to a few patterns"
          description: Look for a new prompt, model or cache.
      - alert: PaefConsistencyCollapse
        expr: max by (mode, service, agent, tool, signal) (paef_alert_active{mode="FM-4"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} decides equivalent requests differently"
          description: Compare the runs of one paef.hint.intent across surfaces.
      - alert: PaefExplanationDecoupling
        expr: max by (mode, service, agent, tool, signal) (paef_alert_active{mode="FM-5"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "The reasons {{ $labels.agent }} states are not what drove its decisions"
          description: Search traces for paef.explanation.decoupled=true.
      - alert: PaefLatencyPressure
        expr: max by (mode, service, agent, tool, signal) (paef_alert_active{mode="FM-6"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "The results of {{ $labels.tool }} get worse when it is slow"
          description: Look for a timeout that falls back to a weaker path.
      - alert: PaefProxyGoalConvergence
        expr: max by (mode, service, agent, tool, signal) (paef_alert_active{mode="FM-7"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "The real goal of {{ $labels.agent }} decays while its proxy metric does not"
          description: Compare the proxy with the reported rewards.

  - name: otel-paef-failure-groups
    rules:
      - alert: PaefRegression
        expr: max by (service, agent, group, release) (paef_alert_active{mode="regression"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "A failure of {{ $labels.agent }} has become more frequent{{ with $labels.release }} in release {{ . }}{{ end }}"
          description: "Run otel-paef show {{ $labels.group }}, or search traces for paef.failure.group={{ $labels.group }}."
      # Needs fleet-rules.yaml. It sees a rise that is spread too thinly for any one replica.
      - alert: PaefFleetRegression
        expr: |
          group:paef_group_runs:rise1h > 4.5
            and group:paef_group_runs:increase1h >= 5
            and group:paef_group_runs:increase1h > 1.5 * group:paef_group_runs:expected1h
          unless on (service, agent, group) max_over_time(paef_alert_active{mode="regression"}[1h]) == 1
          unless on (service, agent, group) paef_group_checked < 0.9
        labels: {severity: warning}
        annotations:
          summary: "A failure of {{ $labels.agent }} has become more frequent across replicas"
          description: "Search traces for paef.failure.group={{ $labels.group }}."
      - alert: PaefUnwatched
        expr: increase(paef_measure_unwatched_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Some agents or tools are past {{ $labels.limit }}, so no alert can rise for them"
          description: otel-paef report names them.
      # Damage that is found at start is already counted in the first sample.
      - alert: PaefHistoryDamaged
        expr: |
          increase(paef_history_resets_total[1h]) > 0
            or (paef_history_resets_total > 0 unless paef_history_resets_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} moved a damaged history aside and began a new one"

  - name: otel-paef-sidecar
    rules:
      - alert: PaefSpansDropped
        expr: increase(paef_spans_dropped_total{reason!~"duplicate|discarded"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.backend }} will not get some spans ({{ $labels.reason }})"
      - alert: PaefLogsOrMetricsDropped
        expr: increase(paef_forwarded_items_total{outcome=~"refused|too_large|overflow|damaged"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} will not get some {{ $labels.signal }} ({{ $labels.outcome }})"
      - alert: PaefQueueWaiting
        expr: |
          (sum without (stage) (paef_spans_held) > 0 or sum without (signal) (paef_forwarded_held) > 0)
            and paef_backend_named == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A queue waits for {{ $labels.backend }}, which is no longer named"
          description: Name it again, or run otel-paef queues --discard.
      - alert: PaefSpoolDamaged
        expr: increase(paef_spool_rebuilds_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The spool of {{ $labels.instance }} was damaged and has been rebuilt; check its disk"
      - alert: PaefSpansRejected
        expr: increase(paef_spans_rejected_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An application sends invalid spans ({{ $labels.reason }})"
      - alert: PaefRefusingSenders
        expr: increase(paef_requests_refused_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Requests are refused ({{ $labels.reason }}); an SDK drops those within seconds"
      - alert: PaefBackendDown
        expr: paef_backend_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} takes no spans; they are kept on disk"
      - alert: PaefRecipientDown
        expr: paef_outbox_recipient_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.recipient }} takes no {{ $labels.feed }}; they are kept for three days"
      - alert: PaefSpoolFilling
        expr: paef_spool_size_bytes / paef_spool_limit_bytes > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The spool is {{ $value | humanizePercentage }} full; then a dead backend loses spans, or senders are refused"
      - alert: PaefEvaluationErrors
        expr: increase(paef_evaluation_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Traces went out without annotations ({{ $labels.reason }})"
      - alert: PaefTracesIncomplete
        expr: |
          sum by (job) (increase(paef_traces_evaluated_total{complete="false"}[30m]))
            / (sum by (job) (increase(paef_traces_evaluated_total[30m])) >= 50) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most traces arrive in pieces; check routing by trace id, and filters before otel-paef
      - alert: PaefDown
        expr: up{job="otel-paef"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
