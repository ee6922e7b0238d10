---
# Source: repin/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: repin
  namespace: "flux-system"
---
# Source: repin/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: repin-flux-system
rules:
  - apiGroups: [""]
    resources: [secrets, serviceaccounts]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories]
    verbs: [list, watch]
  - apiGroups: [image.toolkit.fluxcd.io]
    resources: [imagerepositories, imagepolicies, imageupdateautomations]
    verbs: [get, list, watch]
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
  # `accessFrom` goes by a namespace's labels.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
# Source: repin/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: repin-flux-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: repin-flux-system
subjects:
  - kind: ServiceAccount
    name: repin
    namespace: "flux-system"

---
# Source: repin/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: repin
  namespace: "flux-system"
  labels:
    app.kubernetes.io/name: repin
    app.kubernetes.io/instance: "repin"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
# Source: repin/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: repin
  namespace: "flux-system"
  labels:
    app.kubernetes.io/name: repin
    app.kubernetes.io/instance: "repin"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: repin
subjects:
  - kind: ServiceAccount
    name: repin
    namespace: "flux-system"
---
# Source: repin/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: repin
  namespace: "flux-system"
  labels:
    app.kubernetes.io/name: repin
    app.kubernetes.io/instance: "repin"
spec:
  selector:
    app.kubernetes.io/name: repin
    app.kubernetes.io/instance: "repin"
  ports:
    - name: http-prom
      port: 8080
      targetPort: http-prom

---
# Source: repin/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: repin
  namespace: "flux-system"
  labels:
    app.kubernetes.io/name: repin
    app.kubernetes.io/instance: "repin"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: repin
      app.kubernetes.io/instance: "repin"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: repin
        app.kubernetes.io/name: repin
    spec:
      serviceAccountName: repin
      securityContext:
        fsGroup: 65534
        runAsGroup: 65534
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: repin
          image: "repin:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --enable-leader-election
            - --storage-path=/data
            - --log-level=info
            - --watch-all-namespaces=true
            - --only=flux
          env:
            - name: RUNTIME_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: http-prom
              containerPort: 8080
            - name: healthz
              containerPort: 9440
          livenessProbe:
            httpGet:
              path: /healthz
              port: healthz
          readinessProbe:
            httpGet:
              path: /readyz
              port: healthz
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: data
              mountPath: /data
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: data
          emptyDir: {}
        # Keys lie here while Git uses them, so it is never on a disk.
        - name: tmp
          emptyDir:
            medium: Memory
