# promtool test rules rules-test.yaml
rule_files: [fleet-rules.yaml, alerts.yaml]

tests:
  - name: a failure mode alerts once for the fleet, while any replica has it up
    interval: 1m
    input_series:
      - {series: 'paef_alert_active{mode="FM-1", agent="support", instance="a"}', values: 0 1 1 0}
      - {series: 'paef_alert_active{mode="FM-2", agent="support", tool="search", instance="a"}', values: 0 1 1 0}
      - {series: 'paef_alert_active{mode="FM-3", agent="support", instance="a"}', values: 0 1 1 0}
      - {series: 'paef_alert_active{mode="FM-4", agent="support", instance="a"}', values: 0 1 1 0}
      - {series: 'paef_alert_active{mode="FM-5", agent="support", instance="a"}', values: 0 1 1 0}
      - {series: 'paef_alert_active{mode="FM-6", agent="support", tool="search", instance="a"}', values: 0 1 1 0}
      - {series: 'paef_alert_active{mode="FM-7", agent="support", instance="a"}', values: 0 1 1 0}
      - {series: 'paef_alert_active{mode="FM-2", agent="support", tool="search", instance="b"}', values: 0 0 1 0}
    alert_rule_test:
      - alertname: PaefSilentToolDegradation
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, mode: FM-2, agent: support, tool: search}
            exp_annotations:
              summary: search gives support incomplete results without an error
              description: Search traces for paef.tool.state=partial.
    promql_expr_test:
      - {expr: ALERTS, eval_time: 0m, exp_samples: []}
      - expr: count by (alertname, mode) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="PaefCascadingErrors", mode="FM-1"}', value: 1}
          - {labels: '{alertname="PaefSilentToolDegradation", mode="FM-2"}', value: 1}
          - {labels: '{alertname="PaefDistributionCollapse", mode="FM-3"}', value: 1}
          - {labels: '{alertname="PaefConsistencyCollapse", mode="FM-4"}', value: 1}
          - {labels: '{alertname="PaefExplanationDecoupling", mode="FM-5"}', value: 1}
          - {labels: '{alertname="PaefLatencyPressure", mode="FM-6"}', value: 1}
          - {labels: '{alertname="PaefProxyGoalConvergence", mode="FM-7"}', value: 1}
      - {expr: ALERTS, eval_time: 3m, exp_samples: []}

  - name: a regression alerts once, from a replica or else from the fleet's counts
    interval: 1m
    input_series:
      - {series: 'paef_release_runs_total{agent="support", release="1", instance="a"}', values: 0+5x180 900+0x60}
      - {series: 'paef_release_runs_total{agent="support", release="2", instance="a"}', values: _x180 0+1x60}
      - {series: 'paef_release_runs_total{agent="support", release="2", instance="b"}', values: _x180 0+1x60}
      - {series: 'paef_group_runs_total{agent="support", release="1", group="risen", instance="a"}', values: 0+0.05x180}
      - {series: 'paef_group_runs_total{agent="support", release="2", group="risen", instance="a"}', values: _x180 0+0.15x60}
      - {series: 'paef_group_runs_total{agent="support", release="2", group="risen", instance="b"}', values: _x180 0+0.15x60}
      - {series: 'paef_group_runs_total{agent="support", release="2", group="new", instance="b"}', values: _x180 0+0.2x60}
      - {series: 'paef_group_runs_total{agent="support", release="2", group="rare", instance="b"}', values: _x180 0+0.05x60}
      - {series: 'paef_group_runs_total{agent="support", release="1", group="steady", instance="a"}', values: 0+1x180}
      - {series: 'paef_group_runs_total{agent="support", release="2", group="steady", instance="a"}', values: _x180 0+0.5x60}
      - {series: 'paef_group_runs_total{agent="support", release="2", group="seen", instance="a"}', values: _x180 0+0.5x60}
      - {series: 'paef_group_runs_total{agent="support", release="2", group="of_a_new_rule", instance="a"}', values: _x180 0+0.5x60}
      - {series: 'paef_group_checked{agent="support", group="of_a_new_rule", instance="a"}', values: _x180 0+0.002x60}
      - {series: 'paef_alert_active{mode="regression", agent="support", release="2", group="seen", instance="a"}', values: _x190 1+0x50}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 180m, exp_samples: []}
      - expr: count by (alertname, group, release) (ALERTS{alertstate="firing"})
        eval_time: 240m
        exp_samples:
          - {labels: '{alertname="PaefRegression", group="seen", release="2"}', value: 1}
          - {labels: '{alertname="PaefFleetRegression", group="risen", release="2"}', value: 1}
          - {labels: '{alertname="PaefFleetRegression", group="new", release="2"}', value: 1}

  - name: unwatched agents and a damaged history alert for a while
    interval: 1m
    input_series:
      - {series: 'paef_measure_unwatched_total{limit="max_agents"}', values: 0 3+0x70}
      - {series: 'paef_measure_unwatched_total{limit="max_tools"}', values: 0+0x71}
      - {series: 'paef_history_resets_total{instance="at start"}', values: 1+0x71}
      - {series: 'paef_history_resets_total{instance="sound"}', values: 0+0x71}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="PaefUnwatched"}', value: 1}
          - {labels: '{alertname="PaefHistoryDamaged"}', value: 1}
      - {expr: ALERTS, eval_time: 70m, exp_samples: []}

  - name: every fault of the sidecar alerts
    interval: 1m
    input_series:
      - {series: 'paef_spans_dropped_total{reason="refused"}', values: 0+0x24 1+0x5}
      - {series: 'paef_spans_dropped_total{reason="overflow"}', values: 0+0x24 1+0x5}
      - {series: 'paef_spans_dropped_total{reason="damaged"}', values: 0+0x24 1+0x5}
      - {series: 'paef_forwarded_items_total{outcome="overflow"}', values: 0+0x24 1+0x5}
      - {series: 'paef_spool_rebuilds_total', values: 0+0x24 1+0x5}
      - {series: 'paef_spans_held{backend="old", stage="queued"}', values: 5+0x30}
      - {series: 'paef_backend_named{backend="old"}', values: 0+0x30}
      - {series: 'paef_spans_rejected_total', values: 0+0x24 1+0x5}
      - {series: 'paef_evaluation_errors_total', values: 0+0x24 1+0x5}
      - {series: 'paef_requests_refused_total', values: 0+1x30}
      - {series: 'paef_backend_up', values: 0+0x30}
      - {series: 'paef_outbox_recipient_up', values: 0+0x30}
      - {series: 'paef_spool_size_bytes', values: 81+0x30}
      - {series: 'paef_spool_limit_bytes', values: 100+0x30}
      - {series: 'paef_traces_evaluated_total{complete="false"}', values: 0+6x30}
      - {series: 'paef_traces_evaluated_total{complete="true"}', values: 0+4x30}
      - {series: 'up{job="otel-paef"}', values: 0+0x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PaefSpansDropped"}', value: 3}
          - {labels: '{alertname="PaefLogsOrMetricsDropped"}', value: 1}
          - {labels: '{alertname="PaefQueueWaiting"}', value: 1}
          - {labels: '{alertname="PaefSpoolDamaged"}', value: 1}
          - {labels: '{alertname="PaefSpansRejected"}', value: 1}
          - {labels: '{alertname="PaefRefusingSenders"}', value: 1}
          - {labels: '{alertname="PaefBackendDown"}', value: 1}
          - {labels: '{alertname="PaefRecipientDown"}', value: 1}
          - {labels: '{alertname="PaefSpoolFilling"}', value: 1}
          - {labels: '{alertname="PaefEvaluationErrors"}', value: 1}
          - {labels: '{alertname="PaefTracesIncomplete"}', value: 1}
          - {labels: '{alertname="PaefDown"}', value: 1}

  - name: duplicates, old losses, a restart and short outages alert nobody
    interval: 1m
    input_series:
      - {series: 'paef_spans_dropped_total{reason="duplicate"}', values: 0+9x30}
      - {series: 'paef_spans_dropped_total{reason="discarded"}', values: 0+9x30}
      - {series: 'paef_forwarded_items_total{outcome="unsupported"}', values: 0+9x30}
      - {series: 'paef_spans_held{backend="new", stage="queued"}', values: 5+0x30}
      - {series: 'paef_backend_named{backend="new"}', values: 1+0x30}
      - {series: 'paef_spans_held{backend="old", stage="queued"}', values: 0+0x30}
      - {series: 'paef_backend_named{backend="old"}', values: 0+0x30}
      - {series: 'paef_spans_dropped_total{reason="refused"}', values: 0 5+0x24 0+0x4}
      - {series: 'paef_spans_rejected_total', values: 3+0x30}
      - {series: 'paef_evaluation_errors_total', values: 3+0x30}
      - {series: 'paef_requests_refused_total', values: 0+0x26 9+0x3}
      - {series: 'paef_backend_up', values: 1+0x26 0+0x3}
      - {series: 'paef_outbox_recipient_up', values: 1+0x20 0+0x9}
      - {series: 'paef_spool_size_bytes', values: 79+0x30}
      - {series: 'paef_spool_limit_bytes', values: 100+0x30}
      - {series: 'paef_traces_evaluated_total{complete="false"}', values: 0+4x30}
      - {series: 'paef_traces_evaluated_total{complete="true"}', values: 0+6x30}
      - {series: 'up{job="otel-paef"}', values: 1+0x28 0 0}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}

  - name: the fleet's measures weigh each replica by its traffic
    interval: 1m
    input_series:
      - {series: 'paef_tool_calls_total{tool="search", state="partial", instance="a"}', values: 0+1x70}
      - {series: 'paef_tool_calls_total{tool="search", state="failed", instance="a"}', values: 0+1x70}
      - {series: 'paef_tool_calls_total{tool="search", state="success", instance="b"}', values: 0+6x70}
      - {series: 'paef_tool_calls_total{tool="book", state="success", instance="a"}', values: 0+1x70}
      - {series: 'paef_tool_calls_total{tool="idle", state="success", instance="a"}', values: 0+0x70}
      - {series: 'paef_distribution_outputs_total{signal="answer", slot="1", instance="a"}', values: 0+2x70}
      - {series: 'paef_distribution_outputs_total{signal="answer", slot="1", instance="b"}', values: 0+2x70}
      - {series: 'paef_distribution_outputs_total{signal="answer", slot="2", instance="a"}', values: 0+2x70}
      - {series: 'paef_distribution_outputs_total{signal="answer", slot="3", instance="b"}', values: 0+2x70}
      - {series: 'paef_distribution_outputs_total{signal="answer", slot="4", instance="b"}', values: 0+0x70}
      - {series: 'paef_cascade_runs_total{instance="a"}', values: 0+1x70}
      - {series: 'paef_cascade_runs_total{instance="b"}', values: 0+3x70}
      - {series: 'paef_cascade_scores_total{instance="a"}', values: 0+0x70}
      - {series: 'paef_cascade_scores_total{instance="b"}', values: 0+3x70}
      - {series: 'paef_explanation_checks_total{instance="a"}', values: 0+4x70}
      - {series: 'paef_explanation_scores_total{instance="a"}', values: 0+1x70}
      - {series: 'paef_consistency_pairs_total{agreed="true", instance="a"}', values: 0+1x70}
      - {series: 'paef_consistency_pairs_total{agreed="false", instance="b"}', values: 0+1x70}
    promql_expr_test:
      - expr: round(tool:paef_partial_rate:ratio1h * 1000) / 1000
        eval_time: 70m
        exp_samples: [{labels: '{tool="search"}', value: 0.125}, {labels: '{tool="book"}', value: 0}]
      - expr: round(tool:paef_failed_rate:ratio1h * 1000) / 1000
        eval_time: 70m
        exp_samples: [{labels: '{tool="search"}', value: 0.125}, {labels: '{tool="book"}', value: 0}]
      - expr: round(signal:paef_entropy:bits1h * 1000) / 1000
        eval_time: 70m
        exp_samples: [{labels: '{signal="answer"}', value: 1.5}]
      - expr: round(agent:paef_cascade_score:mean1h * 1000) / 1000
        eval_time: 70m
        exp_samples: [{labels: '{}', value: 0.75}]
      - expr: round(agent:paef_explanation_score:mean1h * 1000) / 1000
        eval_time: 70m
        exp_samples: [{labels: '{}', value: 0.25}]
      - expr: round(signal:paef_agreement:ratio1h * 1000) / 1000
        eval_time: 70m
        exp_samples: [{labels: '{}', value: 0.5}]
