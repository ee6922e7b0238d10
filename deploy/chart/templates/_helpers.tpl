{{- define "repin.name" -}}
{{- ternary .Release.Name (printf "%s-repin" .Release.Name) (contains "repin" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "repin.labels" -}}
app.kubernetes.io/name: repin
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "repin.metadata" -}}
name: {{ include "repin.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "repin.labels" . | nindent 2 }}
{{- end -}}

{{- define "repin.account" -}}
{{- .Values.serviceAccount.name | default (include "repin.name" .) -}}
{{- end -}}

{{- define "repin.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "repin.account" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{/* The rights in each namespace that is served. */}}
{{- define "repin.rules" -}}
- apiGroups: [""]
  resources: [secrets, serviceaccounts]
  verbs: [get]
{{- if not .Values.dryRun }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
{{- if .Values.flux.enabled }}
- apiGroups: [source.toolkit.fluxcd.io]
  resources: [gitrepositories]
  verbs: [list, watch]
- apiGroups: [image.toolkit.fluxcd.io]
  resources: [imagerepositories, imagepolicies, imageupdateautomations]
  verbs: [get, list, watch]
{{- if not .Values.dryRun }}
# The objects themselves are patched only for Flux's finalizer.
- apiGroups: [image.toolkit.fluxcd.io]
  resources:
    - imagerepositories
    - imagerepositories/status
    - imagepolicies
    - imagepolicies/status
    - imageupdateautomations
    - imageupdateautomations/status
  verbs: [patch]
{{- end }}
{{- end }}
{{- if .Values.argocd.enabled }}
# Argo CD's repository Secrets are found by their label.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [argocd-ssh-known-hosts-cm, argocd-tls-certs-cm]
  verbs: [get]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [get, list, watch{{ if not .Values.dryRun }}, patch{{ end }}]
- apiGroups: [argocd-image-updater.argoproj.io]
  resources: [imageupdaters]
  verbs: [get, list, watch]
{{- if not .Values.dryRun }}
# The objects themselves are patched only for Image Updater's finalizer.
- apiGroups: [argocd-image-updater.argoproj.io]
  resources: [imageupdaters, imageupdaters/status]
  verbs: [patch]
{{- end }}
{{- end }}
{{- end -}}
