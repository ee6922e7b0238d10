{{- if not (or .Values.flux.enabled .Values.argocd.enabled) }}
{{- fail "there is nothing to serve: set flux.enabled or argocd.enabled" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "repin.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "repin.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "repin.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "repin.account" . }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: repin
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --enable-leader-election
            - --storage-path=/data
            - --log-level={{ .Values.logLevel }}
            - --watch-all-namespaces={{ .Values.watchAllNamespaces }}
            {{- if not .Values.argocd.enabled }}
            - --only=flux
            {{- else if not .Values.flux.enabled }}
            - --only=argocd
            {{- end }}
            {{- with .Values.flux.eventsAddr }}
            - {{ printf "--events-addr=%s" . | quote }}
            {{- end }}
            {{- with .Values.watchLabelSelector }}
            - {{ printf "--watch-label-selector=%s" . | quote }}
            {{- end }}
            {{- if .Values.noCrossNamespaceRefs }}
            - --no-cross-namespace-refs
            {{- end }}
            {{- if .Values.enableHelm }}
            - --enable-helm
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if .Values.webhooks.existingSecret }}
            - --webhook-addr=:9292
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: RUNTIME_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with .Values.webhooks.existingSecret }}
            - name: REPIN_WEBHOOK_SECRET
              valueFrom:
                secretKeyRef:
                  name: {{ . | quote }}
                  key: token
            {{- end }}
            {{- if .Values.argocd.enabled }}
            {{- range $name, $key := dict "ARGOCD_NAMESPACE" "argocd.namespace" "IMAGE_UPDATER_WATCH_NAMESPACES" "watch.namespaces" "IMAGE_UPDATER_INTERVAL" "interval" "GIT_COMMIT_USER" "git.user" "GIT_COMMIT_EMAIL" "git.email" "GIT_COMMIT_SIGNING_KEY" "git.commit-signing-key" "GIT_COMMIT_SIGN_OFF" "git.commit-sign-off" }}
            - name: {{ $name }}
              valueFrom:
                configMapKeyRef:
                  name: {{ $.Values.argocd.configMap | quote }}
                  key: {{ $key }}
                  optional: true
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http-prom
              containerPort: 8080
            - name: healthz
              containerPort: 9440
            {{- if .Values.webhooks.existingSecret }}
            - name: webhooks
              containerPort: 9292
            {{- end }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: healthz
          readinessProbe:
            httpGet:
              path: /readyz
              port: healthz
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - name: data
              mountPath: /data
            - name: tmp
              mountPath: /tmp
            {{- if .Values.argocd.enabled }}
            - name: updater-config
              mountPath: /app/config
            - name: signing-key
              mountPath: /app/ssh-keys
            {{- end }}
      volumes:
        {{- if .Values.argocd.enabled }}
        - name: updater-config
          configMap:
            name: {{ .Values.argocd.configMap | quote }}
            optional: true
            items:
              - {key: registries.conf, path: registries.conf}
              - {key: git.commit-message-template, path: commit.template}
        - name: signing-key
          secret:
            secretName: {{ .Values.argocd.signingSecret | quote }}
            optional: true
            items:
              - {key: sshPrivateKey, path: id_rsa}
        {{- end }}
        - name: data
          emptyDir: {}
        # Keys lie here while Git uses them, so it is never on a disk.
        - name: tmp
          emptyDir:
            medium: Memory
