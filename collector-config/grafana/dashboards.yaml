apiVersion: 1
providers:
  - name: otel-paef
    type: file
    options:
      path: /etc/grafana/dashboards
