{{- $this := list . "controller" }}
{{- $rules := .Values.rules }}
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "weir.selector" $this | nindent 4 }}
  # Nodes find the other ports through etcd.
  ports:
    - {name: metrics, port: 9310}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "weir.name" . }}-controller
  # Otherwise a pod that cannot start, as with a wrong setting, would hold up its own correction.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "weir.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "weir.selector" $this | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: controller
        {{- include "weir.checksum" $this | nindent 8 }}
    spec:
      {{- include "weir.pod" $this | nindent 6 }}
      {{- if .Values.demo.enabled }}
      initContainers:
        - name: demo-rules
          {{- include "weir.container" (list . .Values.image) | nindent 10 }}
          command: [weir, gen, --demo-rules, /demo/demo.rules]
          resources: {{ toJson .Values.demo.resources }}
          volumeMounts:
            - {name: demo-rules, mountPath: /demo}
      {{- end }}
      containers:
        - name: controller
          {{- include "weir.container" (list . .Values.image) | nindent 10 }}
          command: [bash, /etc/weir/scripts/controller, --set, cluster.advertise=$(POD_IP)]
          env:
            {{- include "weir.env" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9310}
            - {name: control, containerPort: 9312}
            - {name: hits, containerPort: 9313}
            - {name: logs, containerPort: 9314}
          {{- include "weir.probes" "metrics" | nindent 10 }}
          resources: {{ toJson .Values.controller.resources }}
          volumeMounts:
            {{- include "weir.mounts" $this | nindent 12 }}
            - {name: data, mountPath: /var/log/weir}
            - {name: scratch, mountPath: /tmp}
            - {name: rule-maps, mountPath: /etc/weir/rules/maps, readOnly: true}
            {{- if $rules.volume }}
            - {name: rule-volume, mountPath: /etc/weir/rules/volume, readOnly: true}
            {{- end }}
            {{- if .Values.demo.enabled }}
            - {name: demo-rules, mountPath: /etc/weir/rules/demo, readOnly: true}
            {{- end }}
      volumes:
        {{- include "weir.volumes" $this | nindent 8 }}
        - {name: scratch, emptyDir: {}}
        - name: rule-maps
          projected:
            sources:
              - configMap: {name: {{ include "weir.name" . }}-rules, optional: true}
              {{- range $rules.configMaps }}
              - configMap: {name: {{ quote . }}}
              {{- end }}
        {{- with $rules.volume }}
        - {{ merge (dict "name" "rule-volume") . | toJson }}
        {{- end }}
        {{- if .Values.demo.enabled }}
        - {name: demo-rules, emptyDir: {}}
        {{- end }}
  volumeClaimTemplates:
    {{- include "weir.claim" .Values.controller.storage | nindent 4 }}
