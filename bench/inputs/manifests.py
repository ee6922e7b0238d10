"""Kubernetes, Kustomize and Flux documents, as people write them."""

from collections.abc import Iterable

Files = dict[str, str]
URL = "https://git.example.test/bench/fleet"


def documents(texts: Iterable[str]) -> str:
    return "---\n".join(texts)


def items(key: str, entries: Iterable[str]) -> str:
    return f"{key}:\n" + "".join(f"  - {entry}\n" for entry in entries)


def marked(value: str, policy: str) -> str:
    return f'{value} # {{"$imagepolicy": "flux-system:{policy}"}}'


def deployment(name: str, *images: str) -> str:
    containers = "".join(
        f"        - name: c{index}\n          image: {image}\n"
        for index, image in enumerate(images)
    )
    return f"""\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  labels:
    app: {name}
spec:
  selector:
    matchLabels:
      app: {name}
  template:
    metadata:
      labels:
        app: {name}
    spec:
      containers:
{containers}"""


def service(name: str) -> str:
    return f"""\
apiVersion: v1
kind: Service
metadata:
  name: {name}
spec:
  selector:
    app: {name}
  ports:
    - port: 80
      targetPort: 8080
"""


def replicas_patch(name: str) -> str:
    return (
        f"apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: {name}\nspec:\n  replicas: 3\n"
    )


def kustomization(resources: Iterable[str], *more: str) -> str:
    head = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"
    return head + items("resources", resources) + "".join(more)


def image_entries(tags: dict[str, str]) -> str:
    return items("images", (f"name: {image}\n    newTag: {tag}" for image, tag in tags.items()))


def flux_object(group: str, kind: str, name: str, spec: str) -> str:
    return f"""\
apiVersion: {group}.toolkit.fluxcd.io/v1
kind: {kind}
metadata:
  name: {name}
  namespace: flux-system
spec:
{spec}"""


SOURCE = "  interval: 10m\n  sourceRef:\n    kind: GitRepository\n    name: flux-system\n"


def flux_kustomization(name: str, path: str, more: str = "") -> str:
    spec = f"{SOURCE}  path: ./{path}\n  prune: true\n{more}"
    return flux_object("kustomize", "Kustomization", name, spec)


def flux_entry(path: str) -> str:
    source = f"  interval: 1m\n  url: {URL}\n  ref:\n    branch: main\n"
    repository = flux_object("source", "GitRepository", "flux-system", source)
    return documents([repository, flux_kustomization("flux-system", path)])


def automation() -> str:
    spec = f"{SOURCE}  git:\n    commit:\n      author:\n        email: flux@example.test\n"
    return flux_object("image", "ImageUpdateAutomation", "flux-system", spec)


def policy(name: str, image: str) -> str:
    spec = f"  imageRepositoryRef:\n    name: {name}\n  policy:\n    semver:\n      range: 1.x\n"
    repository = flux_object(
        "image", "ImageRepository", name, f"  image: {image}\n  interval: 5m\n"
    )
    return documents([repository, flux_object("image", "ImagePolicy", name, spec)])
