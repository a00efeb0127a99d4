groups:
  - name: weir-figures
    rules:
      - record: node:weir_sensor_load:ratio
        expr: sum by (node) (rate(weir_sensor_busy_seconds_total[20s])) / sum by (node) (weir_sensor_workers)
      # Packets that were lost, and not left out on purpose.
      - record: hop_reason:weir_dropped_packets:rate
        expr: sum(rate(weir_balancer_missed_packets_total[20s]))
        labels: {hop: tap, reason: missed}
      - record: hop_reason:weir_dropped_packets:rate
        expr: sum by (reason) (rate(weir_balancer_dropped_packets_total{reason!~"filtered|duplicate"}[20s]))
        labels: {hop: balancer}
      - record: hop_reason:weir_dropped_packets:rate
        expr: sum by (reason) (rate(weir_sensor_dropped_packets_total[20s]))
        labels: {hop: sensor}
      # Only the controller can count what a dead sensor was sent.
      - record: hop_reason:weir_dropped_packets:rate
        expr: sum by (reason) (rate(weir_cluster_dropped_packets_total{reason="sensor_died"}[20s]))
        labels: {hop: link}

      # A policy is credited only with rates whose whole window it was in force for.
      - record: policy:weir_in_force:info
        expr: max by (policy) (weir_plan_info and weir_plan_info offset 20s)
      - record: policy:weir_busiest_load:value
        expr: policy:weir_in_force:info * on () group_left () max(node:weir_sensor_load:ratio)
      - record: policy:weir_busy_cores:value
        expr: policy:weir_in_force:info * on () group_left () sum(rate(weir_sensor_busy_seconds_total[20s]))
      - record: policy:weir_imbalance:value
        expr: >
          policy:weir_in_force:info * on () group_left ()
          (max(node:weir_sensor_load:ratio) / (avg(node:weir_sensor_load:ratio) > 0))
      - record: policy:weir_traffic_bits:value
        expr: policy:weir_in_force:info * on () group_left () sum(rate(weir_balancer_received_bytes_total[20s])) * 8
      - record: policy:weir_link_bits:value
        expr: policy:weir_in_force:info * on () group_left () sum(rate(weir_sensor_received_bytes_total[20s])) * 8
      - record: policy:weir_largest_memory_bytes:value
        expr: policy:weir_in_force:info * on () group_left () max(sum by (node) (weir_sensor_memory_bytes))
      - record: policy:weir_drops:value
        expr: policy:weir_in_force:info * on () group_left () sum(hop_reason:weir_dropped_packets:rate)
      - record: policy:weir_degraded:value
        expr: policy:weir_in_force:info * on () group_left () sum(rate(weir_cluster_degraded_total[20s]))
      - record: policy:weir_alerts:value
        expr: policy:weir_in_force:info * on () group_left () sum(rate(weir_alerts_total[20s]))

  - name: weir-loss
    rules:
      - alert: WeirDropsPackets
        expr: hop_reason:weir_dropped_packets:rate > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Packets are lost at the {{ $labels.hop }}: {{ $labels.reason }}. `weir status` says what would help."
      - alert: WeirDegraded
        expr: >
          sum by (reason) (increase(weir_cluster_degraded_total[5m])) > 0
          or sum by (reason) (weir_cluster_degraded_total unless last_over_time(weir_cluster_degraded_total[1h] offset 5m)) > 0
        labels: {severity: warning}
        annotations:
          summary: "Alerts may have been missed: {{ $labels.reason }}."
      - alert: WeirSeesNoTraffic
        expr: sum by (node) (rate(weir_balancer_received_packets_total[1m])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Balancer {{ $labels.node }} receives nothing from its tap."
      - alert: WeirSensorNearlyFull
        expr: node:weir_sensor_load:ratio > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Sensor {{ $labels.node }} is over 80% busy."
      - alert: WeirOutputDown
        expr: weir_output_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.output }} output fails. The controller's log has the cause."
      - alert: WeirLogDestinationDown
        expr: weir_sensor_logs_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The log destination of {{ $labels.node }} fails or falls behind. `weir status` has the cause."
      - alert: WeirLosesLogs
        expr: sum(increase(weir_cluster_logs_lost_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Log records were lost, since a sensor's backlog was full or a sensor ended with some.
      - alert: WeirNodeDown
        expr: up{job="weir"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.role }} {{ $labels.node }} does not answer."
      - alert: WeirHasNoController
        expr: absent(weir_controller_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No controller acts. Sensors go on inspecting, and keep their hits.
