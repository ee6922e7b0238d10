"""Whole repositories, as the text of each file. Those with `tags.json` are planned from it."""

from inputs import images
from inputs.images import HOST, OLD
from inputs.manifests import (
    Files,
    automation,
    deployment,
    documents,
    flux_entry,
    flux_kustomization,
    image_entries,
    kustomization,
    marked,
    policy,
    service,
)


def apps(count: int, host: str = HOST, with_markers: bool = True) -> Files:
    """A folder for each image. Half are pinned in a Deployment, and half in an `images` entry."""
    files = {}
    for index in range(count):
        app, image = f"app{index}", images.name(index, host)
        whole, tag = f"{image}:{OLD}", OLD
        if with_markers:
            whole, tag = marked(whole, app), marked(tag, f"{app}:tag")
            files[f"policies/{app}.yaml"] = policy(app, image)
        file, more = (
            ("workload.yaml", image_entries({image: tag})) if index % 2 else ("deployment.yaml", "")
        )
        files[f"apps/{app}/{file}"] = deployment(app, image if index % 2 else whole)
        files[f"apps/{app}/kustomization.yaml"] = kustomization([file], more)
    return files


def fleet(clusters: int, count: int) -> Files:
    """Flux clusters that each run every app, through a Kustomization and an overlay of their own.

    An app's base pins two images, so each change reaches every cluster.
    """
    files = {"clusters/c0/automation.yaml": automation()}
    for index in range(count):
        app, pair = f"app{index}", (2 * index, 2 * index + 1)
        pinned = (marked(f"{images.name(one)}:{OLD}", f"app{one}") for one in pair)
        policies = (policy(f"app{one}", images.name(one)) for one in pair)
        files[f"clusters/c0/policies/{app}.yaml"] = documents(policies)
        files[f"base/{app}/deployment.yaml"] = deployment(app, *pinned)
        files[f"base/{app}/service.yaml"] = service(app)
        files[f"base/{app}/kustomization.yaml"] = kustomization(["deployment.yaml", "service.yaml"])
    for cluster in (f"c{index}" for index in range(clusters)):
        files[f"clusters/{cluster}/flux-system.yaml"] = flux_entry(f"clusters/{cluster}")
        variables = f"  postBuild:\n    substitute:\n      cluster: {cluster}\n"
        for app in (f"app{index}" for index in range(count)):
            overlay = f"overlays/{cluster}/{app}"
            files[f"clusters/{cluster}/{app}.yaml"] = flux_kustomization(app, overlay, variables)
            files[f"{overlay}/kustomization.yaml"] = kustomization(
                [f"../../../base/{app}"],
                f"namespace: {app}\ncommonAnnotations:\n  cluster: ${{cluster}}\n",
            )
    return files | {"tags.json": images.snapshot(map(images.name, range(2 * count)))}


def environments(count: int) -> Files:
    """Staging and production over one base without markers. Staging is ahead on every image."""
    names = [images.name(index) for index in range(count)]
    base = {f"app{i}.yaml": deployment(f"app{i}", f"{name}:{OLD}") for i, name in enumerate(names)}
    ahead = image_entries(dict.fromkeys(names, images.NEW))
    return {f"base/{file}": text for file, text in base.items()} | {
        "base/kustomization.yaml": kustomization(base),
        "staging/kustomization.yaml": kustomization(["../base"], "namespace: staging\n", ahead),
        "production/kustomization.yaml": kustomization(["../base"], "namespace: production\n"),
        "tags.json": images.snapshot(names),
    }


def overlays(count: int, apps: int) -> Files:
    """Overlays of one base whose apps have two images. Each overlay sets the first one's tag."""
    names = [images.name(index) for index in range(2 * apps)]
    base = {
        f"app{i}.yaml": deployment(f"app{i}", *(f"{name}:{OLD}" for name in names[2 * i :][:2]))
        for i in range(apps)
    }
    files = {f"base/{file}": text for file, text in base.items()}
    for index in range(count):
        own = image_entries(dict.fromkeys(names[::2], f"1.{index}.1"))
        files[f"overlay{index}/kustomization.yaml"] = kustomization(["../base"], own)
    return files | {
        "base/kustomization.yaml": kustomization(base),
        "tags.json": images.snapshot(names),
    }
