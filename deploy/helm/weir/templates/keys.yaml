{{- define "weir.keyHook" -}}
{{ include "weir.metadata" (list . "keys") }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}

{{- /* Helm cannot make CURVE keys, so a Job does. It may create Secrets, but read none. */}}
{{- $exists := lookup "v1" "Secret" .Release.Namespace (include "weir.keySecret" .) }}
{{- if not (or .Values.keys.existingSecret $exists) }}
{{- if .Values.etcd.external.user }}
{{- fail "etcd.external.user needs its password, as etcd-password in keys.existingSecret" }}
{{- end }}
{{- $name := printf "%s-keys" (include "weir.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "weir.keyHook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "weir.keyHook" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "weir.keyHook" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "weir.keyHook" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "weir.labels" (list . "keys") | nindent 8 }}
    spec:
      {{- include "weir.pod" (list . "keys") | nindent 6 }}
      {{- with .Values.controller.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      containers:
        - name: keys
          {{- include "weir.container" (list . .Values.image) | nindent 10 }}
          command: [bash, -c, {{ .Files.Get "scripts/make-keys" | toJson }}]
          env:
            - {name: SECRET, value: {{ include "weir.keySecret" . }}}
            - {name: TMPDIR, value: /keys}
          resources: {requests: {cpu: 10m, memory: 32Mi}}
          volumeMounts:
            - {name: keys, mountPath: /keys}
      volumes:
        - {name: keys, emptyDir: {medium: Memory}}
{{- end }}
