apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weir.metadata" (list . "config") | nindent 2 }}
data:
  weir.yaml: |
    {{- include "weir.config" . | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weir.metadata" (list . "scripts") | nindent 2 }}
data:
  {{- (.Files.Glob "scripts/{controller,await-successor,demo}").AsConfig | nindent 2 }}
{{- with .Values.rules.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weir.metadata" (list $ "rules") | nindent 2 }}
data: {{ toJson . }}
{{- end }}
