"""Repositories of Argo CD Applications."""

from inputs import images
from inputs.images import NEW, OLD
from inputs.manifests import URL, Files, deployment, kustomization, marked, policy, service


def application(name: str, path: str, tool: str) -> str:
    return f"""\
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: {name}
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: {name}
  source:
    repoURL: {URL}
    targetRevision: main
    path: {path}
{tool}"""


def with_kustomize(count: int) -> Files:
    """Each Application overrides its kustomization's image."""
    files = {}
    for index in range(count):
        app, image = f"app{index}", images.name(index)
        override = f"    kustomize:\n      images:\n        - {marked(f'{image}:{NEW}', app)}\n"
        files[f"argocd/{app}.yaml"] = application(app, f"apps/{app}", override)
        files[f"policies/{app}.yaml"] = policy(app, image)
        files[f"apps/{app}/deployment.yaml"] = deployment(app, f"{image}:{OLD}")
        files[f"apps/{app}/service.yaml"] = service(app)
        files[f"apps/{app}/kustomization.yaml"] = kustomization(["deployment.yaml", "service.yaml"])
    return files


def with_charts(count: int) -> Files:
    """Each Application has a chart of its own, and a values file that pins the tag."""
    name, image = "{{ .Release.Name }}", '"{{ .Values.image.repository }}:{{ .Values.image.tag }}"'
    values = "    helm:\n      valueFiles:\n        - production.yaml\n"
    files: Files = {}
    for index in range(count):
        app, chart = f"app{index}", f"charts/app{index}"
        files |= {
            f"argocd/{app}.yaml": application(app, chart, values),
            f"policies/{app}.yaml": policy(app, images.name(index)),
            f"{chart}/Chart.yaml": f"apiVersion: v2\nname: {app}\nversion: 1.0.0\n",
            f"{chart}/values.yaml": f"image:\n  repository: {images.name(index)}\n  tag: {OLD}\n",
            f"{chart}/production.yaml": f"image:\n  tag: {marked(NEW, f'{app}:tag')}\n",
            f"{chart}/templates/deployment.yaml": deployment(name, image),
            f"{chart}/templates/service.yaml": service(name),
        }
    return files
