apiVersion: v1
kind: Service
metadata:
  {{- include "repin.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "repin.labels" . | nindent 4 }}
  ports:
    - name: http-prom
      port: 8080
      targetPort: http-prom
    {{- if .Values.webhooks.existingSecret }}
    - name: webhooks
      port: 9292
      targetPort: webhooks
    {{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "repin.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "repin.labels" . | nindent 6 }}
  endpoints:
    - port: http-prom
{{- end }}
