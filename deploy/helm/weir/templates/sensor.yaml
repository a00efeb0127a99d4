{{- $this := list . "sensor" }}
{{- $name := include "weir.name" . }}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace (printf "%s-sensor" $name) }}
{{- $asked := ternary (toString .Values.sensor.replicas) "auto" (eq .Values.autoscaling.kind "none") }}
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  # For await-successor.
  clusterIP: None
  selector:
    {{- include "weir.selector" $this | nindent 4 }}
  ports:
    - {name: metrics, port: 9310}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
  annotations:
    weir/replicas: {{ quote $asked }}
spec:
  {{- /* An upgrade keeps what `kubectl scale` or an autoscaler has set, unless it changes sensor.replicas. */}}
  {{- if and $live (has $asked (list "auto" (dig "metadata" "annotations" "weir/replicas" "" $live))) }}
  replicas: {{ $live.spec.replicas }}
  {{- else if ne $asked "auto" }}
  replicas: {{ $asked }}
  {{- end }}
  # A sensor is ready once it is in the plan, so no old one leaves before its successor works.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "weir.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "weir.selector" $this | nindent 8 }}
      annotations:
        {{- include "weir.checksum" $this | nindent 8 }}
    spec:
      {{- include "weir.pod" $this | nindent 6 }}
      # 45 s for await-successor, 60 s for sensor.drain_timeout, and some to spare.
      terminationGracePeriodSeconds: 120
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "weir.selector" $this | nindent 14 }}
      containers:
        - name: sensor
          {{- include "weir.container" (list . .Values.image) | nindent 10 }}
          command: [weir, sensor, --set, cluster.advertise=$(POD_IP)]
          env:
            {{- include "weir.env" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9310}
            - {name: link, containerPort: 9311, protocol: UDP}
            - {name: handoff, containerPort: 9312}
          {{- include "weir.probes" "metrics" | nindent 10 }}
          lifecycle:
            preStop:
              exec:
                command: [bash, /etc/weir/scripts/await-successor, {{ $name }}-controller, {{ $name }}-sensor]
          resources: {{ toJson .Values.sensor.resources }}
          volumeMounts:
            {{- include "weir.mounts" $this | nindent 12 }}
            - {name: state, mountPath: /var/lib/weir}
      volumes:
        {{- include "weir.volumes" $this | nindent 8 }}
        - {{ merge (dict "name" "state") (.Values.sensor.stateVolume | default (dict "emptyDir" dict)) | toJson }}
