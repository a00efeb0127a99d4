# docs/kubernetes.md explains these, and how to build the two images.

image: weir:0.2.0
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Any settings of docs/configuration.md, as nested keys. They win over the chart's own.
config: {}

# A change to any of these sources, or to config.rules, is loaded without a restart.
rules:
  # Rule files, lists and tuning files, by name: --set-file 'rules.files.local\.rules=local.rules'
  files: {}
  # The names of ConfigMaps with more of them. Each holds at most 1 MiB.
  configMaps: []
  # For larger sets, a volume that something else fills, such as {persistentVolumeClaim: {claimName: rules}}.
  volume: {}

keys:
  # A Secret with node.key, admin.key, allowed.keys and, if etcd needs one, etcd-password.
  # Empty: the chart makes one at the first install, and leaves it behind at an uninstall.
  existingSecret: ""

etcd:
  image: weir-etcd:0.2.0
  storage: {size: 1Gi, className: ""}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # With endpoints here, the chart runs no etcd.
  external:
    endpoints: []
    # The password is etcd-password in keys.existingSecret.
    user: ""
    # A Secret with ca.crt and, for clientCertificate, tls.crt and tls.key.
    tlsSecret: ""
    clientCertificate: false

controller:
  # It must exceed config.outputs.disk_limit, which is 10GiB unless you set it.
  storage: {size: 12Gi, className: ""}
  # Secrets to mount at /etc/weir/secrets/NAME, such as the password of an output.
  secrets: []
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

sensor:
  replicas: 2
  threads: 1
  # For hits and log records that wait. They are lost with the pod, unless the volume outlives it.
  stateVolume: {}
  # As for the controller.
  secrets: []
  # A CPU limit would stall packets. Memory must exceed config.memory.limit, 2GiB unless you set it, plus the rules.
  resources:
    requests: {cpu: 1, memory: 1Gi}
    limits: {memory: 3Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Scales the sensors on weir_sensors_wanted.
autoscaling:
  # none, hpa (with an adapter that serves it as an external metric) or keda.
  kind: none
  minReplicas: 2
  maxReplicas: 16
  # How long fewer sensors must have sufficed before any is removed.
  scaleDownSeconds: 300
  # For keda: the address of Prometheus.
  prometheus: ""

balancer:
  # mirror: behind a Service, for VXLAN or Geneve. tap: on each node that has a tap.
  mode: mirror
  mirror:
    replicas: 1
    service: {type: ClusterIP, annotations: {}, loadBalancerSourceRanges: []}
  tap:
    interfaces: []
    nodeSelector: {weir/tap: "true"}
    # On the node's own network.
    metricsPort: 9310
  resources:
    requests: {cpu: 500m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Mirrors generated traffic to the balancers for ever, and adds the rules that it fires.
demo:
  enabled: false
  pps: 500
  resources:
    requests: {cpu: 50m, memory: 64Mi}

disruptionBudget:
  enabled: true

networkPolicy:
  enabled: true
  # Who may read the metrics, as a policy's `from`.
  metricsFrom:
    - namespaceSelector: {}
      podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
  # The same for mirrored traffic, or under `tap` for the nodes that run balancers. Empty: anyone.
  trafficFrom: []
  # More egress rules for sensors, such as one for Kafka.
  sensorEgress: []

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus operator.
  enabled: false
  labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboards:
    enabled: false
    labels: {grafana_dashboard: "1"}
    prometheusUid: prometheus
    postgresUid: weir-postgres
