# rollcall as a native sidecar (Kubernetes 1.29 or later): it starts before the agent and stops after it.
# First: kubectl create secret generic rollcall --from-literal=token="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: rollcall
data:
  mcp.json: |
    {
      "mcpServers": {
        "search": { "url": "http://search-mcp:8080/mcp", "required": true }
      },
      "rollcall": { "limits": { "bytesInFlight": 67108864 } }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels: { app: agent }
  template:
    metadata:
      labels: { app: agent }
    spec:
      # The agent's own shutdown, then rollcall's drainTimeout (10 s) and its servers' exits.
      terminationGracePeriodSeconds: 45
      securityContext:
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: rollcall
          image: rollcall:0.1.0
          restartPolicy: Always
          # The kubelet probes the pod's address, so loopback will not do. All but the probes need the token.
          args: [serve, /etc/rollcall/mcp.json, --listen, "0.0.0.0:7300"]
          env:
            - &token
              name: ROLLCALL_TOKEN
              valueFrom:
                secretKeyRef: { name: rollcall, key: token }
          ports:
            - { name: mcp, containerPort: 7300 }
          # Holds the agent back until the required servers are usable.
          startupProbe:
            httpGet: { path: /readyz, port: mcp }
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: mcp }
          # Not /readyz: restarting rollcall does not mend a server.
          livenessProbe:
            httpGet: { path: /healthz, port: mcp }
          # The limit holds bytesInFlight (64 MiB), two more messages of messageBytes (64 MiB each), and the
          # gateway itself. Add what launched servers need.
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            # With subPath, edits to the ConfigMap would never arrive.
            - { name: config, mountPath: /etc/rollcall, readOnly: true }
            - { name: state, mountPath: /var/lib }
      containers:
        - name: agent
          image: your-agent
          env:
            - { name: MCP_URL, value: "http://127.0.0.1:7300/mcp" }
            - *token
      volumes:
        - name: config
          configMap: { name: rollcall }
        - name: state
          emptyDir: {}
