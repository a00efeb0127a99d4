# Every node of the compose lab reads this file. docs/configuration.md lists all settings.

rules:
  files: [/rules]

flow:
  # Captures that were taken on a host with checksum offload have wrong ones.
  checksums: false

cluster:
  etcd: [http://etcd:2379]
  etcd_user: root
  etcd_password_file: /run/keys/etcd-password
  key: /run/keys/node.key
  metrics_port: 9310

link:
  kind: interface

balancer:
  input:
    interfaces: [tap]

sensor:
  threads: 1
  state_dir: /var/lib/weir

# They go to the controller's eve.json, beside the alerts.
logs:
  types: all

outputs:
  dir: /var/log/weir
  disk_limit: 1GiB
  postgres:
    url: postgresql://weir@postgres/weir
    password_file: /run/keys/postgres-password
    retention: 1d
