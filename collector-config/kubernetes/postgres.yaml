# One PostgreSQL server for the history that sidecars or replicas share. It has no standby and no backup:
# if you have a managed database, put its URL in the Secret and leave this file out.
apiVersion: v1
kind: Service
metadata:
  name: otel-paef-history
spec:
  selector: {app.kubernetes.io/name: otel-paef-history}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: otel-paef-history
spec:
  serviceName: otel-paef-history
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: otel-paef-history}
  template:
    metadata:
      labels: {app.kubernetes.io/name: otel-paef-history}
    spec:
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: postgres
          image: postgres:17.6-bookworm
          args: [-c, max_connections=300, -c, shared_buffers=512MB]
          env:
            - {name: POSTGRES_USER, value: paef}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: otel-paef, key: postgres-password}
            # A level below the volume, whose top belongs to root.
            - {name: PGDATA, value: /var/lib/postgresql/data/history}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec:
              command: [pg_isready, --host, 127.0.0.1, --username, paef]
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
