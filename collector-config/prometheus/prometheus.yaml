global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [fleet-rules.yaml, alerts.yaml]

scrape_configs:
  # List every replica. The alert PaefDown relies on this job's name.
  - job_name: otel-paef
    static_configs:
      - targets: ["otel-paef:4318"]
  - job_name: span-metrics
    honor_labels: true
    static_configs:
      - targets: ["collector:8889"]
