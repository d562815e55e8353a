# Collectors that route by trace id to three replicas of otel-paef. Applications send to
# collector:4317 or :4318. docs/deployment.md shows how to make the ConfigMap and the Secret,
# which names the database of their history, such as the one in postgres.yaml.
apiVersion: v1
kind: Service
metadata:
  name: otel-paef
spec:
  clusterIP: None
  # Names resolve while a pod starts, so that no "no such host" is cached.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: otel-paef}
  ports:
    - {name: otlp-grpc, port: 4317}
    - {name: otlp-http, port: 4318}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: otel-paef
spec:
  serviceName: otel-paef
  # Change together with REPLICAS below.
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: otel-paef}
  template:
    metadata:
      labels: {app.kubernetes.io/name: otel-paef}
    spec:
      terminationGracePeriodSeconds: 30
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: otel-paef
          image: otel-paef:0.2.0
          args: [serve, --export, "http://collector:4319"]
          env:
            - name: PAEF_HASH_KEY
              valueFrom:
                secretKeyRef: {name: otel-paef, key: hash-key}
            - name: PAEF_HISTORY_URL
              valueFrom:
                secretKeyRef: {name: otel-paef, key: history-url}
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
          startupProbe:
            httpGet: {path: /healthz, port: otlp-http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: otlp-http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: otlp-http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: otel-paef
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: otel-paef}
---
apiVersion: v1
kind: Service
metadata:
  name: collector
spec:
  selector: {app.kubernetes.io/name: collector}
  ports:
    - {name: otlp-grpc, port: 4317}
    - {name: otlp-http, port: 4318}
    - {name: annotated, port: 4319}
---
# A StatefulSet, because each Collector's queue is on disk.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: collector
spec:
  serviceName: collector
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: collector}
    spec:
      terminationGracePeriodSeconds: 30
      securityContext:
        fsGroup: 10001
      containers:
        - name: collector
          image: otel/opentelemetry-collector-contrib:0.163.0
          args: [--config, /etc/otelcol/collector.yaml, --config, /etc/otelcol/replicas.yaml]
          env:
            - {name: LISTEN_HOST, value: 0.0.0.0}
            - {name: BACKEND_URL, value: "http://jaeger:4318"}
            - name: REPLICAS
              value: "[otel-paef-0.otel-paef:4317, otel-paef-1.otel-paef:4317, otel-paef-2.otel-paef:4317]"
          ports:
            - {name: span-metrics, containerPort: 8889}
            - {name: health, containerPort: 13133}
          livenessProbe:
            httpGet: {path: /, port: health}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /, port: health}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/otelcol, readOnly: true}
            - {name: queue, mountPath: /var/lib/otelcol}
      volumes:
        - name: config
          configMap: {name: collector}
  volumeClaimTemplates:
    - metadata:
        name: queue
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
