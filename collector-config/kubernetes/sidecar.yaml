# otel-paef in an agent's pod (Kubernetes 1.29 or later). Set the two images and the backend.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent}
    spec:
      # Shared by the agent's own shutdown and, after it, the sidecar's PAEF_SERVE_STOP_TIMEOUT.
      terminationGracePeriodSeconds: 60
      securityContext:
        fsGroup: 10001
      # As an init container that keeps running, it starts before the agent and stops after it.
      initContainers:
        - name: otel-paef
          image: otel-paef:0.2.0
          restartPolicy: Always
          args: [serve, --export, "http://jaeger:4318"]
          env:
            # With the Secret of docs/deployment.md, all pods share one history, which outlives them.
            - name: PAEF_HISTORY_URL
              valueFrom:
                secretKeyRef: {name: otel-paef, key: history-url, optional: true}
            - name: PAEF_HASH_KEY
              valueFrom:
                secretKeyRef: {name: otel-paef, key: hash-key, optional: true}
            # The volume goes with the pod, so open traces must leave before it does.
            - {name: PAEF_SERVE_DRAIN_ON_STOP, value: "true"}
            - {name: PAEF_SERVE_STOP_TIMEOUT, value: "25"}
            - {name: PAEF_SERVE_MAX_SPOOL_BYTES, value: "1073741824"}
            # Only the agent needs gRPC. The HTTP port stays open to the kubelet and Prometheus.
            - {name: PAEF_SERVE_GRPC, value: "127.0.0.1:4317"}
          ports:
            - {name: paef-http, containerPort: 4318}
          startupProbe:
            httpGet: {path: /healthz, port: 4318}
            periodSeconds: 1
            failureThreshold: 120
          # No readiness probe: a full spool must not take the agent out of service.
          livenessProbe:
            httpGet: {path: /healthz, port: 4318}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 384Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: paef-data, mountPath: /data}
            - {name: paef-tmp, mountPath: /tmp}
      containers:
        - name: agent
          image: your-agent:1.0
          env:
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://127.0.0.1:4318"}
            - {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: http/protobuf}
      volumes:
        # No sizeLimit, at which the kubelet would evict the agent too. The spool has its own.
        - {name: paef-data, emptyDir: {}}
        - {name: paef-tmp, emptyDir: {}}
