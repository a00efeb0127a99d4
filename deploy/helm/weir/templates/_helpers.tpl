{{/* Short enough for a StatefulSet's labels, with the longest suffix. */}}
{{- define "weir.name" -}}
{{- ternary .Release.Name (printf "%s-weir" .Release.Name) (contains "weir" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{- define "weir.release" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* This and the next three take (list ROOT COMPONENT). */}}
{{- define "weir.selector" -}}
{{ include "weir.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "weir.labels" -}}
{{ include "weir.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{- define "weir.metadata" -}}
name: {{ include "weir.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "weir.labels" . | nindent 2 }}
{{- end -}}

{{/* What all pods share. The image's user is 9310. */}}
{{- define "weir.pod" -}}
{{- $root := first . -}}
{{- $own := deepCopy (index $root.Values (last .)) -}}
{{- if and (eq (last .) "balancer") (eq $own.mode "tap") }}
{{- $_ := set $own "nodeSelector" (merge (dict) $own.nodeSelector $own.tap.nodeSelector) }}
{{- end -}}
automountServiceAccountToken: {{ eq (last .) "keys" }}
enableServiceLinks: false
securityContext:
  runAsUser: 9310
  runAsGroup: 9310
  fsGroup: 9310
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes (list ROOT IMAGE CAPABILITY...). Kubernetes gives added capabilities only to root. */}}
{{- define "weir.container" -}}
{{- $capabilities := slice . 2 -}}
image: {{ index . 1 | quote }}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  {{- if $capabilities }}
  runAsUser: 0
  capabilities: {drop: [ALL], add: {{ toJson $capabilities }}}
  {{- else }}
  runAsNonRoot: true
  capabilities: {drop: [ALL]}
  {{- end }}
{{- end -}}

{{/* Takes the port. /health would not do: it also fails for faults of other nodes. */}}
{{- define "weir.probes" -}}
startupProbe: {tcpSocket: {port: {{ . }}}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
livenessProbe: {httpGet: {port: {{ . }}, path: /metrics}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
readinessProbe: {httpGet: {port: {{ . }}, path: /ready}, periodSeconds: 2, timeoutSeconds: 5}
{{- end -}}

{{- define "weir.keySecret" -}}
{{ .Values.keys.existingSecret | default (printf "%s-keys" (include "weir.name" .)) }}
{{- end -}}

{{/* Takes (list ROOT COMPONENT). Only the controller's pod sees the admin's key. */}}
{{- define "weir.volumes" -}}
{{- $root := first . -}}
{{- $external := $root.Values.etcd.external -}}
- name: config
  configMap: {name: {{ include "weir.name" $root }}-config}
- name: scripts
  configMap: {name: {{ include "weir.name" $root }}-scripts}
- name: keys
  projected:
    defaultMode: 0440
    sources:
      - secret:
          name: {{ include "weir.keySecret" $root }}
          items:
            - {key: {{ ternary "admin.key" "node.key" (eq (last .) "controller") }}, path: own.key}
            - {key: allowed.keys, path: allowed.keys}
            {{- if or (not $external.endpoints) $external.user }}
            - {key: etcd-password, path: etcd-password}
            {{- end }}
      {{- with $external.tlsSecret }}
      - secret: {name: {{ quote . }}}
      {{- end }}
{{- range $index, $name := (index $root.Values (last .)).secrets }}
- name: secret-{{ $index }}
  secret: {secretName: {{ quote $name }}, defaultMode: 0440}
{{- end }}
{{- end -}}

{{- define "weir.mounts" -}}
- {name: config, mountPath: /etc/weir/config, readOnly: true}
- {name: scripts, mountPath: /etc/weir/scripts, readOnly: true}
- {name: keys, mountPath: /etc/weir/keys, readOnly: true}
{{- range $index, $name := (index (first .).Values (last .)).secrets }}
- {name: secret-{{ $index }}, mountPath: /etc/weir/secrets/{{ $name }}, readOnly: true}
{{- end }}
{{- end -}}

{{- define "weir.env" -}}
- {name: WEIR_CONFIG, value: /etc/weir/config/weir.yaml}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
{{- end -}}

{{/* Takes a `storage` value. */}}
{{- define "weir.claim" -}}
- metadata: {name: data}
  spec:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: {{ quote .size }}}}
    {{- with .className }}
    storageClassName: {{ quote . }}
    {{- end }}
{{- end -}}
