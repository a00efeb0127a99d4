{{- $own := .Values.autoscaling }}
{{- $name := include "weir.name" . }}
{{- $behavior := dict "scaleDown" (dict "stabilizationWindowSeconds" (int $own.scaleDownSeconds)) }}
{{- /* With a target of 1 for each replica, the metric is the number of replicas. */}}
{{- if eq $own.kind "hpa" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "weir.metadata" (list . "sensor") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-sensor}
  minReplicas: {{ $own.minReplicas }}
  maxReplicas: {{ $own.maxReplicas }}
  behavior: {{ toJson $behavior }}
  metrics:
    - type: External
      external:
        metric:
          name: weir_sensors_wanted
          selector: {matchLabels: {release: {{ quote .Release.Name }}}}
        target: {type: AverageValue, averageValue: "1"}
{{- else if eq $own.kind "keda" }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "weir.metadata" (list . "sensor") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}-sensor}
  minReplicaCount: {{ $own.minReplicas }}
  maxReplicaCount: {{ $own.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig: {behavior: {{ toJson $behavior }}}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "autoscaling.kind is keda, so autoscaling.prometheus must be set" $own.prometheus | quote }}
        query: max(weir_sensors_wanted{namespace="{{ .Release.Namespace }}", release="{{ .Release.Name }}"})
        threshold: "1"
        # Without a controller there is no figure, which must not pass for zero.
        ignoreNullValues: "false"
{{- end }}
