{{- $this := list . "balancer" }}
{{- $own := .Values.balancer }}
{{- $isTap := eq $own.mode "tap" }}
{{- if and $isTap (not $own.tap.interfaces) }}
{{- fail "balancer.mode is tap, so balancer.tap.interfaces must name the tap's interfaces" }}
{{- end }}
{{- $port := ternary $own.tap.metricsPort 9310 $isTap }}
apiVersion: apps/v1
kind: {{ ternary "DaemonSet" "StatefulSet" $isTap }}
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  {{- if not $isTap }}
  replicas: {{ $own.mirror.replicas }}
  serviceName: {{ include "weir.name" . }}-mirror
  podManagementPolicy: Parallel
  {{- end }}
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
      {{- if $isTap }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - name: balancer
          {{- include "weir.container" (list . .Values.image "NET_RAW") | nindent 10 }}
          command:
            - weir
            - balancer
            - --set=cluster.name=$(NAME)
            - --set=cluster.advertise=$(POD_IP)
            - --set=cluster.metrics_port={{ $port }}
          env:
            {{- include "weir.env" . | nindent 12 }}
            # A restarted balancer finds its place in the plan by this.
            - name: NAME
              valueFrom: {fieldRef: {fieldPath: {{ ternary "spec.nodeName" "metadata.name" $isTap }}}}
          ports:
            - {name: metrics, containerPort: {{ $port }}}
            {{- if not $isTap }}
            - {name: vxlan, containerPort: 4789, protocol: UDP}
            - {name: geneve, containerPort: 6081, protocol: UDP}
            {{- end }}
          {{- include "weir.probes" "metrics" | nindent 10 }}
          resources: {{ toJson $own.resources }}
          volumeMounts:
            {{- include "weir.mounts" $this | nindent 12 }}
            - {name: dpdk, mountPath: /var/run/dpdk}
      volumes:
        {{- include "weir.volumes" $this | nindent 8 }}
        - {name: dpdk, emptyDir: {}}
{{- if not $isTap }}
{{- $service := $own.mirror.service }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" (list . "mirror") | nindent 2 }}
  {{- with $service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: Local
  {{- end }}
  {{- with $service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  {{- if gt (int $own.mirror.replicas) 1 }}
  # The two directions of a flow may come from different source ports, but must cross one balancer.
  sessionAffinity: ClientIP
  {{- end }}
  selector:
    {{- include "weir.selector" $this | nindent 4 }}
  ports:
    - {name: vxlan, port: 4789, protocol: UDP}
    - {name: geneve, port: 6081, protocol: UDP}
{{- end }}
