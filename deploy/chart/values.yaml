image:
  # Build it from the Containerfile, push it to your registry, and name it here.
  repository: repin
  # The default is the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads, and the others wait for its leases.
replicas: 1

# What to serve. Each grants only the rights that it needs.
flux:
  enabled: true
  # Where Flux's Alerts get their events, such as http://notification-controller.flux-system.svc.cluster.local./
  eventsAddr: ""
argocd:
  enabled: false
  # Image Updater's settings: registries.conf, the interval, and the commits' author and message.
  configMap: argocd-image-updater-config
  # Its `sshPrivateKey` is at /app/ssh-keys/id_rsa, for `git.commit-signing-key`.
  signingSecret: ssh-git-creds

# Runs beside the old controllers, with no right to write, and logs what it would do differently.
dryRun: false
# With false, it serves and may read only its own namespace.
watchAllNamespaces: true
# Serves only the objects with these labels, such as sharding.fluxcd.io/key=shard1.
watchLabelSelector: ""
noCrossNamespaceRefs: false
# Renders Helm charts. The image must then have `helm`.
enableHelm: false
logLevel: info
extraArgs: []
extraEnv: []

webhooks:
  # A Secret whose `token` authenticates webhooks. With it, they are served on port 9292.
  existingSecret: ""

serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  create: true
serviceMonitor:
  enabled: false

podAnnotations: {}
podLabels: {}
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 1Gi
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  fsGroup: 65534
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
