apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# manifests.yaml is the output of `helm template repin deploy/chart --namespace flux-system`.
resources:
  - manifests.yaml
images:
  # Build it from the Containerfile, and give its place in your registry as `newName`.
  - name: repin
    newTag: 0.1.0
