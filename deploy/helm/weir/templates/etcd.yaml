{{- if not .Values.etcd.external.endpoints }}
{{- $this := list . "etcd" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "weir.selector" $this | nindent 4 }}
  ports:
    - {name: client, port: 2379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "weir.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "weir.name" . }}-etcd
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
        - name: etcd
          {{- include "weir.container" (list . .Values.etcd.image) | nindent 10 }}
          ports:
            - {name: client, containerPort: 2379}
          startupProbe: {tcpSocket: {port: client}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {tcpSocket: {port: client}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {port: client, path: /health}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 10}
          resources: {{ toJson .Values.etcd.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: password, mountPath: /run/keys, readOnly: true}
      volumes:
        - name: password
          secret:
            secretName: {{ include "weir.keySecret" . }}
            defaultMode: 0440
            items: [{key: etcd-password, path: etcd-password}]
  volumeClaimTemplates:
    {{- include "weir.claim" .Values.etcd.storage | nindent 4 }}
{{- end }}
