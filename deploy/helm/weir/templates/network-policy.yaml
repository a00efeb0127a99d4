{{- define "weir.policy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "weir.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "weir.selector" . | nindent 6 }}
{{- end -}}

{{- if .Values.networkPolicy.enabled }}
{{- $own := .Values.networkPolicy }}
{{- $isTap := eq .Values.balancer.mode "tap" }}
{{- $pods := dict }}
{{- range list "etcd" "controller" "sensor" "balancer" "demo" }}
{{- $_ := set $pods . (dict "podSelector" (dict "matchLabels" (include "weir.selector" (list $ .) | fromYaml))) }}
{{- end }}
{{- /* On a node's own network a balancer has no labels to be known by. An empty list admits anyone. */}}
{{- $balancers := ternary $own.trafficFrom (list $pods.balancer) $isTap }}
{{- if not .Values.etcd.external.endpoints }}
{{ include "weir.policy" (list . "etcd") }}
  ingress:
    - ports: [{port: 2379}]
      from: {{ list $pods.controller $pods.sensor | toJson }}
    - ports: [{port: 2379}]
      from: {{ toJson $balancers }}
---
{{- end }}
{{ include "weir.policy" (list . "controller") }}
  ingress:
    - ports: [{port: 9310}]
      from: {{ concat $own.metricsFrom (list $pods.sensor $pods.demo) | toJson }}
    - ports: [{port: 9312}, {port: 9313}, {port: 9314}]
      from: {{ list $pods.sensor | toJson }}
    - ports: [{port: 9312}]
      from: {{ toJson $balancers }}
---
{{ include "weir.policy" (list . "sensor") }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- with $own.metricsFrom }}
    - ports: [{port: 9310}]
      from: {{ toJson . }}
    {{- end }}
    - ports: [{port: 9311, protocol: UDP}]
      from: {{ toJson $balancers }}
    - ports: [{port: 9312}]
      from: {{ list $pods.sensor | toJson }}
  # Sensors parse what strangers send, so they may reach little else.
  egress:
    - to: {{ list $pods.etcd $pods.controller $pods.sensor | toJson }}
    - ports: [{port: 53, protocol: UDP}, {port: 53}]
    {{- range .Values.etcd.external.endpoints }}
    - ports: [{port: {{ regexFind ":[0-9]+$" (trimSuffix "/" .) | trimPrefix ":" | default "2379" }}}]
    {{- end }}
    {{- range $own.sensorEgress }}
    - {{ toJson . }}
    {{- end }}
{{- if not $isTap }}
---
{{ include "weir.policy" (list . "balancer") }}
  ingress:
    {{- with $own.metricsFrom }}
    - ports: [{port: 9310}]
      from: {{ toJson . }}
    {{- end }}
    - ports: [{port: 4789, protocol: UDP}, {port: 6081, protocol: UDP}]
      from: {{ empty $own.trafficFrom | ternary list (append $own.trafficFrom $pods.demo) | toJson }}
{{- end }}
{{- end }}
