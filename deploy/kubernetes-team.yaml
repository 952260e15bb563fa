# A team's gateway: three replicas behind one Service, and the Valkey that they share. See docs/replicas.md.
# First:
#   kubectl create secret generic rollcall \
#     --from-literal=token="$(openssl rand -hex 32)" --from-literal=valkey="$(openssl rand -hex 32)"
#   kubectl create secret tls rollcall-tls --cert=cert.pem --key=key.pem
apiVersion: v1
kind: ConfigMap
metadata:
  name: rollcall
data:
  mcp.json: |
    {
      "mcpServers": {
        "search": { "url": "http://search-mcp:8080/mcp" }
      },
      "rollcall": {
        "auth": { "issuer": "https://id.example.com", "audience": "https://mcp.example.com/mcp" },
        "access": [
          { "groups": ["staff"], "servers": ["*"], "rate": "600/m" },
          { "groups": ["ops"], "servers": ["*"], "operator": true }
        ],
        "audit": "/var/log/rollcall/audit.jsonl",
        "tls": { "certificate": "/etc/tls/tls.crt", "key": "/etc/tls/tls.key" },
        "store": "redis://:${VALKEY_PASSWORD}@valkey:6379",
        "limits": { "bytesInFlight": 67108864 }
      }
    }
---
apiVersion: v1
kind: Service
metadata:
  name: rollcall
spec:
  selector: { app: rollcall }
  ports:
    - { name: https, port: 443, targetPort: mcp }
---
# A StatefulSet, so that each replica's audit log and history outlive its pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rollcall
spec:
  replicas: 3
  serviceName: rollcall
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: rollcall }
  template:
    metadata:
      labels: { app: rollcall }
    spec:
      # The pause before the stop, drainTimeout (10 s) and the servers' exits.
      terminationGracePeriodSeconds: 30
      # Kubernetes would set ROLLCALL_PORT and others for the Service above.
      enableServiceLinks: false
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: rollcall }
      containers:
        - name: rollcall
          image: rollcall:0.1.0
          args: [serve, /etc/rollcall/mcp.json, --listen, "0.0.0.0:7300"]
          env:
            - name: ROLLCALL_TOKEN
              valueFrom:
                secretKeyRef: { name: rollcall, key: token }
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: { name: rollcall, key: valkey }
          ports:
            - { name: mcp, containerPort: 7300 }
          readinessProbe:
            httpGet: { path: /readyz, port: mcp, scheme: HTTPS }
          livenessProbe:
            httpGet: { path: /healthz, port: mcp, scheme: HTTPS }
          lifecycle:
            # The Service stops sending new connections a moment after the pod is told to end.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/rollcall, readOnly: true }
            - { name: tls, mountPath: /etc/tls, readOnly: true }
            - { name: data, mountPath: /var/lib, subPath: state }
            - { name: data, mountPath: /var/log/rollcall, subPath: audit }
      volumes:
        - name: config
          configMap: { name: rollcall }
        - name: tls
          secret: { secretName: rollcall-tls }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rollcall
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: rollcall }
---
apiVersion: v1
kind: Service
metadata:
  name: valkey
spec:
  selector: { app: valkey }
  ports:
    - { name: valkey, port: 6379 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: valkey
spec:
  serviceName: valkey
  selector:
    matchLabels: { app: valkey }
  template:
    metadata:
      labels: { app: valkey }
    spec:
      enableServiceLinks: false
      securityContext:
        runAsUser: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: valkey
          image: valkey/valkey:9.1
          # A steer is acknowledged once it is synced to the append-only file.
          args: [--appendonly, "yes", --appendfsync, always, --dir, /data, --requirepass, $(VALKEY_PASSWORD)]
          env:
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: { name: rollcall, key: valkey }
          ports:
            - { name: valkey, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: valkey }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
# Whoever can write to the store can steer agents and pose as a replica.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: valkey
spec:
  podSelector:
    matchLabels: { app: valkey }
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: rollcall }
      ports:
        - { port: 6379 }
