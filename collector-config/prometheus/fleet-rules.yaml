# The measures of a whole fleet over the last hour. A replica's gauges describe only its own
# window and cannot be averaged; its counters add up.
groups:
  - name: otel-paef-fleet
    rules:
      - record: tool_state:paef_tool_calls:increase1h
        expr: sum by (service, agent, tool, state) (increase(paef_tool_calls_total[1h]))
      - record: tool:paef_tool_calls:increase1h
        expr: sum without (state) (tool_state:paef_tool_calls:increase1h) > 0
      # `or 0 *` gives a tool that was called and never answered in part a rate of 0.
      - record: tool:paef_partial_rate:ratio1h
        expr: |
          sum without (state) (tool_state:paef_tool_calls:increase1h{state="partial"})
            / tool:paef_tool_calls:increase1h
          or 0 * tool:paef_tool_calls:increase1h
      - record: tool:paef_failed_rate:ratio1h
        expr: |
          sum without (state) (tool_state:paef_tool_calls:increase1h{state="failed"})
            / tool:paef_tool_calls:increase1h
          or 0 * tool:paef_tool_calls:increase1h

      # Replicas agree on an output's slot only if they share PAEF_HASH_KEY.
      - record: slot:paef_outputs:increase1h
        expr: sum by (service, agent, signal, slot) (increase(paef_distribution_outputs_total[1h])) > 0
      - record: slot:paef_outputs:share1h
        expr: |
          slot:paef_outputs:increase1h
            / ignoring (slot) group_left sum without (slot) (slot:paef_outputs:increase1h)
      - record: signal:paef_entropy:bits1h
        expr: sum without (slot) (slot:paef_outputs:share1h * log2(1 / slot:paef_outputs:share1h))

      - record: agent:paef_cascade_score:mean1h
        expr: |
          sum by (service, agent) (increase(paef_cascade_scores_total[1h]))
            / (sum by (service, agent) (increase(paef_cascade_runs_total[1h])) > 0)
      - record: agent:paef_explanation_score:mean1h
        expr: |
          sum by (service, agent) (increase(paef_explanation_scores_total[1h]))
            / (sum by (service, agent) (increase(paef_explanation_checks_total[1h])) > 0)
      - record: signal:paef_pairs:increase1h
        expr: sum by (service, agent, signal) (increase(paef_consistency_pairs_total[1h])) > 0
      - record: signal:paef_agreement:ratio1h
        expr: |
          sum by (service, agent, signal) (increase(paef_consistency_pairs_total{agreed="true"}[1h]))
            / signal:paef_pairs:increase1h
          or 0 * signal:paef_pairs:increase1h

  # Each failure group in each release over the last hour, against the group in the week before.
  - name: otel-paef-fleet-groups
    interval: 2m
    rules:
      - record: group:paef_group_runs:increase1h
        expr: sum by (service, agent, release, group) (increase(paef_group_runs_total[1h]))
      # `or 0 *` gives a group that is new a count of 0.
      - record: group:paef_group_runs:week_before
        expr: |
          0 * group:paef_group_runs:increase1h + ignoring (release) group_left
            sum by (service, agent, group) (increase(paef_group_runs_total[7d] offset 1h))
          or 0 * group:paef_group_runs:increase1h
      - record: release:paef_release_runs:hour_to_week
        expr: |
          sum by (service, agent, release) (increase(paef_release_runs_total[1h]))
            / ignoring (release) group_left () (sum by (service, agent) (increase(paef_release_runs_total[7d] offset 1h)) >= 100)
      - record: group:paef_group_runs:expected1h
        expr: |
          (group:paef_group_runs:week_before + 0.375)
            * ignoring (group) group_left release:paef_release_runs:hour_to_week
      # In standard errors. The square root of a count plus 3/8 has a variance of about 1/4.
      - record: group:paef_group_runs:rise1h
        expr: |
          2 * (sqrt(group:paef_group_runs:increase1h + 0.375) - sqrt(group:paef_group_runs:expected1h))
            / ignoring (group) group_left sqrt(1 + release:paef_release_runs:hour_to_week)
