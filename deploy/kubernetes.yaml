# Three replicas, on a NATS cluster with JetStream at nats://nats:4222. First:
#
#   kubectl create secret generic mayfly \
#     --from-literal=MAYFLY_KEYS="$(openssl rand -base64 32)" \
#     --from-literal=CI_KEY="$(openssl rand -hex 24)"
#
# An edit of the ConfigMap is reloaded with no restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mayfly
data:
  mcp.json: |
    {
      "mcpServers": {
        "everything": {
          "command": "npx",
          "args": ["-y", "@modelcontextprotocol/server-everything@2026.8.31"],
          "isolation": "caller",
          "maxProcesses": 8
        }
      },
      "mayfly": {
        "listen": ":7728",
        "admin": ":7729",
        "cluster": "nats://nats:4222",
        "auth": { "apiKeys": { "ci": "${CI_KEY}" } }
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mayfly
spec:
  replicas: 3
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: mayfly }
  template:
    metadata:
      labels: { app: mayfly }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7729"
    spec:
      # preStop, shutdownTimeout (25 s) and the children's end.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false # a child could read it
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: mayfly
          image: registry.example.com/mayfly:1 # your build of deploy/Dockerfile
          args: ["serve", "--config", "/etc/mayfly/mcp.json"]
          envFrom:
            - secretRef: { name: mayfly }
          ports:
            - { name: mcp, containerPort: 7728 }
            - { name: admin, containerPort: 7729 }
          startupProbe:
            httpGet: { path: /healthz, port: mcp }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: mcp }
          readinessProbe:
            httpGet: { path: /readyz, port: mcp }
            periodSeconds: 2
          lifecycle:
            preStop: # until the Service has stopped sending requests here
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi } # for the children too
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/mayfly, readOnly: true } # a subPath would never be updated
            - { name: state, mountPath: /var/lib/mayfly }
            - { name: home, mountPath: /home/node }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: mayfly }
        # If a server uses ${mayfly:callerDir}, make this a ReadWriteMany
        # claim: a caller's next process may start in another pod.
        - { name: state, emptyDir: {} }
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: mayfly
spec:
  selector: { app: mayfly }
  ports:
    - { name: mcp, port: 80, targetPort: mcp }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mayfly
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: mayfly }
