"""Kustomize trees. The folder to build is `top`, and each Deployment in it runs the new tag."""

from inputs import images
from inputs.images import NEW, OLD
from inputs.manifests import Files, deployment, image_entries, items, kustomization, replicas_patch

BUMP = image_entries({images.name(0): NEW})


def base(count: int, image_count: int = 1) -> Files:
    files = {
        f"app{index}.yaml": deployment(f"app{index}", f"{images.name(index % image_count)}:{OLD}")
        for index in range(count)
    }
    files["kustomization.yaml"] = kustomization(list(files))
    return {f"base/{name}": text for name, text in files.items()}


def overlay(count: int, image_count: int) -> Files:
    """A prefix, a label, an entry for each image, and a patch for every tenth Deployment."""
    patches = {f"patch{index}.yaml": replicas_patch(f"app{index}") for index in range(0, count, 10)}
    top = kustomization(
        ["../base"],
        "namePrefix: live-\nlabels:\n  - pairs:\n      stage: live\n    includeSelectors: true\n",
        image_entries({images.name(index): NEW for index in range(image_count)}),
        items("patches", (f"path: {name}" for name in patches)),
    )
    files = patches | {"kustomization.yaml": top}
    return base(count, image_count) | {f"top/{name}": text for name, text in files.items()}


def chain(depth: int) -> Files:
    """200 Deployments under a chain of overlays, each of which sets an annotation."""
    files, below = base(200), "base"
    for level in range(depth):
        note = f"commonAnnotations:\n  level: l{level}\n"
        files[f"l{level}/kustomization.yaml"] = kustomization([f"../{below}"], note)
        below = f"l{level}"
    return files | {"top/kustomization.yaml": kustomization([f"../{below}"], BUMP)}


def components(count: int) -> Files:
    """A component for each Deployment, which patches it."""
    files = base(count)
    head = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n"
    for index in range(count):
        files[f"c{index}/kustomization.yaml"] = head + items("patches", ["path: patch.yaml"])
        files[f"c{index}/patch.yaml"] = replicas_patch(f"app{index}")
    used = items("components", (f"../c{index}" for index in range(count)))
    return files | {"top/kustomization.yaml": kustomization(["../base"], used, BUMP)}


def selected_patches(count: int) -> Files:
    """A patch for each Deployment. Half select theirs by label, and half by name."""
    targets = (f"name: app{i}" if i % 2 else f"labelSelector: app=app{i}" for i in range(count))
    patch = '[{"op": "add", "path": "/spec/replicas", "value": 3}]'
    entries = (f"patch: '{patch}'\n    target: {{kind: Deployment, {one}}}" for one in targets)
    top = kustomization(["../base"], items("patches", entries), BUMP)
    return base(count) | {"top/kustomization.yaml": top}


def large_crd(fields: int) -> Files:
    """One Deployment beside a CustomResourceDefinition."""
    indent = " " * 10
    properties = "".join(
        f"{indent}field{index}:\n{indent}  type: string\n{indent}  description: >-\n"
        f"{indent}    Sets option {index} of the widget. It is read when the widget starts, and\n"
        f"{indent}    a change takes effect at the next start.\n"
        for index in range(fields)
    )
    crd = (
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n"
        "metadata:\n  name: widgets.example.test\nspec:\n  versions:\n  - name: v1\n    schema:\n"
        f"      openAPIV3Schema:\n        properties:\n{properties}"
    )
    top = kustomization(["../base", "crd.yaml"], BUMP)
    return base(1) | {"top/crd.yaml": crd, "top/kustomization.yaml": top}
