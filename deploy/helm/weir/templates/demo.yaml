{{- if .Values.demo.enabled }}
{{- if ne .Values.balancer.mode "mirror" }}
{{- fail "the demo's traffic is mirrored, so it needs balancer.mode: mirror" }}
{{- end }}
{{- $this := list . "demo" }}
{{- $name := include "weir.name" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "weir.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "weir.selector" $this | nindent 8 }}
    spec:
      {{- include "weir.pod" $this | nindent 6 }}
      containers:
        - name: demo
          {{- include "weir.container" (list . .Values.image "NET_ADMIN" "NET_RAW") | nindent 10 }}
          command: [bash, /scripts/demo, {{ $name }}-controller, {{ $name }}-mirror, {{ int .Values.demo.pps | quote }}]
          resources: {{ toJson .Values.demo.resources }}
          volumeMounts:
            - {name: scripts, mountPath: /scripts, readOnly: true}
      volumes:
        - {name: scripts, configMap: {name: {{ $name }}-scripts}}
{{- end }}
