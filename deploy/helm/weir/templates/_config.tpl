{{/* The chart's own settings. */}}
{{- define "weir.defaults" -}}
{{- $external := .Values.etcd.external -}}
cluster:
  key: /etc/weir/keys/own.key
  port: 9312
  hits_port: 9313
  log_port: 9314
  metrics_port: 9310
  lease: 5s
  {{- if $external.endpoints }}
  etcd: {{ toJson $external.endpoints }}
  {{- else }}
  etcd: ["http://{{ include "weir.name" . }}-etcd:2379"]
  {{- end }}
  {{- if or (not $external.endpoints) $external.user }}
  etcd_user: {{ ternary "root" $external.user (empty $external.endpoints) | quote }}
  etcd_password_file: /etc/weir/keys/etcd-password
  {{- end }}
  {{- if $external.tlsSecret }}
  etcd_ca: /etc/weir/keys/ca.crt
  {{- end }}
  {{- if $external.clientCertificate }}
  etcd_cert: /etc/weir/keys/tls.crt
  etcd_key: /etc/weir/keys/tls.key
  {{- end }}
link: {kind: routed, port: 9311}
{{- if eq .Values.balancer.mode "tap" }}
balancer: {input: {interfaces: {{ toJson .Values.balancer.tap.interfaces }}}}
{{- else }}
balancer: {input: {interfaces: [eth0]}}
# Later fragments have no ports.
capture: {filter: "udp dst port 4789 or udp dst port 6081 or ip[6:2] & 0x1fff != 0"}
{{- end }}
sensor: {threads: {{ .Values.sensor.threads }}, state_dir: /var/lib/weir}
detect: {cache_dir: /var/lib/weir/cache}
outputs: {dir: /var/log/weir}
rules:
  files:
    {{- if or .Values.rules.files .Values.rules.configMaps }}
    - /etc/weir/rules/maps
    {{- end }}
    {{- if .Values.rules.volume }}
    - /etc/weir/rules/volume
    {{- end }}
    {{- if .Values.demo.enabled }}
    - /etc/weir/rules/demo
    {{- end }}
    {{- if not (or .Values.rules.files .Values.rules.configMaps .Values.rules.volume .Values.demo.enabled) }} []
    {{- end }}
{{- end -}}

{{- define "weir.config" -}}
{{ mergeOverwrite (include "weir.defaults" . | fromYaml) (deepCopy .Values.config) | toYaml }}
{{- end -}}

{{/*
Takes (list ROOT COMPONENT). A pod is replaced only for settings that it reads at its start, since
a balancer's restart loses packets.
*/}}
{{- define "weir.checksum" -}}
{{- $config := include "weir.config" (first .) | fromYaml -}}
{{- $read := dict
  "balancer" (pick $config "cluster" "link" "balancer" "capture")
  "sensor" (omit $config "rules" "balancer" "capture" "controller")
  "controller" (omit $config "rules") -}}
checksum/config: {{ index $read (last .) | toJson | sha256sum | quote }}
{{- end -}}
