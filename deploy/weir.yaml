# weir's settings. Every command reads this file, and takes the sections that concern it.
#
# These are the settings that most sites change, with example values. To use one, remove the `#`
# in front of it. `weir config` checks the file and prints every setting as it then stands;
# docs/configuration.md describes them all.

rules:
  # Files, folders and archives. In a cluster only the controller reads them.
  #files: [/etc/weir/rules]
  vars:
    #HOME_NET: "[10.0.0.0/8,172.16.0.0/12,192.168.0.0/16]"
  # Or take the variables of Suricata's config. `weir config import` converts all of it.
  #suricata_yaml: /etc/suricata/suricata.yaml
  #threshold: /etc/weir/threshold.config
  #disable: /etc/weir/disable.conf
  lists:
    #geoip_database: /var/lib/GeoIP/GeoLite2-Country.mmdb

capture:
  #filter: not port 873
  # For mirror ports, which often send a packet twice.
  #duplicate_window: 1ms

# `flow` adds the ports to the hash, for sites where one NAT or proxy carries most of the traffic.
#placement: pair

# All sensors of a cluster must agree on this section.
flow:
  # Follow connections whose handshake was not seen.
  #midstream: true
  # Turn off where checksum offload leaves them wrong, as on the sending host itself.
  #checksums: false

memory:
  # For the flows of each sensor. At the limit, the least valuable state is evicted and counted.
  #limit: 4GiB

sensor:
  # One worker on each of these cores. By default there is one for each core, and none is pinned.
  #cpus: [2, 3, 4, 5]
  #priority: -10
  overload:
    # What to give up under overload, in this order. With [] packets are dropped instead.
    #shed: [encrypted-payload, long-flows]

balancer:
  input:
    # Kernel interfaces, or NICs that DPDK drives.
    #interfaces: [eth1]
    #devices: ["0000:3b:00.0"]

link:
  # `vhost` within one host, `interface` over the kernel's network, `device` over a DPDK NIC.
  #kind: interface

# Settings for one service alone, such as the link of a balancer that has a sensor beside it.
overrides:
  balancer:
    #link: {kind: device, device: "0000:5e:00.0", address: 10.0.1.1, mtu: 9000}

controller:
  # flow-split, rule-split, grid:FxR or auto.
  #policy: auto

cluster:
  #etcd: [http://10.0.0.5:2379]
  # From `weir keygen`. Without a key, a node listens on loopback only.
  #key: /etc/weir/keys/node.key

# The controller writes these; `weir scan` and `weir lab` take their folder from -l.
outputs:
  #dir: /var/log/weir
  #disk_limit: 50GiB
  eve:
    #payload: true
  syslog:
    #url: udp://10.0.0.9:514
  postgres:
    #url: postgresql://weir@10.0.0.7/weir
    #password_file: /etc/weir/postgres-password

logs:
  # Flow, protocol and file records: all, none, or types such as [flow, dns, tls].
  #types: all
  # Where each sensor sends them: eve (the controller's eve.json), file, socket, redis or kafka.
  #destination: kafka
  kafka:
    #brokers: [10.0.0.8:9092]

analysis:
  # Log a summary of each connection.
  #flows: true
  scans:
    #enabled: true
