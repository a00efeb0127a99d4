{{- $own := .Values.monitoring }}
{{- $unlinked := "the chart's files/ holds symbolic links; clone with core.symlinks=true, or use a packaged chart" }}
{{- if $own.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "weir.metadata" (list . "metrics") | nindent 2 }}
    {{- with $own.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "weir.release" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # The rules' windows are 20 s long.
      interval: 5s
      # The labels that the rules, the dashboards and the autoscalers expect.
      relabelings:
        - {action: replace, targetLabel: job, replacement: weir}
        - {action: replace, targetLabel: release, replacement: {{ quote .Release.Name }}}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_name]}
        - {action: replace, targetLabel: role, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "weir.metadata" (list . "alerts") | nindent 2 }}
    {{- with $own.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    {{- range (.Files.Get "files/prometheus-rules.yml" | fromYaml).groups | required $unlinked }}
    - {{ set . "interval" "5s" | toJson }}
    {{- end }}
{{- end }}
{{- with $own.dashboards }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weir.metadata" (list $ "dashboards") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  {{- range $path, $_ := $.Files.Glob "files/dashboards/*.json" }}
  {{- $json := $.Files.Get $path | replace "\"weir-prometheus\"" (toJson $own.dashboards.prometheusUid) }}
  weir-{{ base $path }}: {{ $json | replace "\"weir-postgres\"" (toJson $own.dashboards.postgresUid) | toJson }}
  {{- else }}
  {{- fail $unlinked }}
  {{- end }}
{{- end }}
{{- end }}
