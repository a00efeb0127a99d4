# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy cluster raises nothing
    interval: 5s
    input_series:
      - {series: 'up{job="weir",node="s"}', values: 1x200}
      - {series: weir_controller_leader, values: 1x200}
      - {series: 'weir_output_up{output="eve"}', values: 1x200}
      - {series: 'weir_balancer_received_packets_total{node="b"}', values: 0+100x200}
      - {series: 'weir_sensor_dropped_packets_total{reason="queue_full"}', values: 7x200}
      - {series: 'weir_balancer_dropped_packets_total{reason="filtered"}', values: 0+9x200}
      - {series: 'weir_cluster_degraded_total{reason="late_hits"}', values: 0x200}
      - {series: 'weir_sensor_busy_seconds_total{node="s"}', values: 0+5x200}
      - {series: 'weir_sensor_workers{node="s"}', values: 2x200}
      - {series: 'weir_sensor_logs_up{node="s"}', values: 1x200}
      - {series: 'weir_cluster_logs_lost_total{type="dns"}', values: 7x200}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 10m, exp_samples: []}

  - name: every fault raises its alert
    interval: 5s
    input_series:
      - {series: 'up{job="weir",node="s"}', values: 0x200}
      - {series: weir_controller_leader, values: 0x200}
      - {series: 'weir_output_up{output="eve"}', values: 0x200}
      - {series: 'weir_balancer_received_packets_total{node="b"}', values: 9x200}
      - {series: 'weir_sensor_dropped_packets_total{reason="queue_full"}', values: 0+1x200}
      - {series: 'weir_cluster_degraded_total{reason="grows"}', values: 0+1x200}
      - {series: 'weir_cluster_degraded_total{reason="appears"}', values: _x100 1x100}
      - {series: 'weir_sensor_busy_seconds_total{node="s"}', values: 0+9x200}
      - {series: 'weir_sensor_workers{node="s"}', values: 2x200}
      - {series: 'weir_sensor_logs_up{node="s"}', values: 0x200}
      - {series: 'weir_cluster_logs_lost_total{type="dns"}', values: 0+1x200}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="WeirDropsPackets"}', value: 1}
          - {labels: '{alertname="WeirDegraded"}', value: 2}
          - {labels: '{alertname="WeirSeesNoTraffic"}', value: 1}
          - {labels: '{alertname="WeirSensorNearlyFull"}', value: 1}
          - {labels: '{alertname="WeirOutputDown"}', value: 1}
          - {labels: '{alertname="WeirLogDestinationDown"}', value: 1}
          - {labels: '{alertname="WeirLosesLogs"}', value: 1}
          - {labels: '{alertname="WeirNodeDown"}', value: 1}
          - {labels: '{alertname="WeirHasNoController"}', value: 1}
