"""Flux's objects, as the API server takes them."""

from typing import Any

from inputs import images


def flux(group: str, kind: str, name: str, spec: object) -> Any:
    version = f"{group}.toolkit.fluxcd.io/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def repository(index: int, host: str) -> Any:
    spec = {"image": images.name(index, host), "interval": "1h"}
    return flux("image", "ImageRepository", f"app{index}", spec)


def policy(index: int) -> Any:
    spec = {"imageRepositoryRef": {"name": f"app{index}"}, "policy": {"semver": {"range": "1.x"}}}
    return flux("image", "ImagePolicy", f"app{index}", spec)


def automation(url: str) -> list[Any]:
    """An automation for the main branch there, and its source."""
    source = {"url": url, "interval": "1h", "ref": {"branch": "main"}}
    spec = {
        "interval": "1h",
        "sourceRef": {"kind": "GitRepository", "name": "fleet"},
        "git": {"commit": {"author": {"email": "flux@example.test"}}},
    }
    return [
        flux("source", "GitRepository", "fleet", source),
        flux("image", "ImageUpdateAutomation", "fleet", spec),
    ]


def scanned(index: int, host: str, tags: list[str]) -> Any:
    """A status of the size that a scan writes, which is not ready."""
    time = "2026-01-01T00:00:00Z"
    ready = {"type": "Ready", "status": "Unknown", "reason": "Progressing", "message": "x" * 56}
    result = {"tagCount": 0, "latestTags": tags[:10], "revision": "1234567890", "scanTime": time}
    return {
        "canonicalImageName": images.name(index, host),
        "observedExclusionList": [r"^.*\.sig$"],
        "observedGeneration": 1,
        "lastScanResult": result,
        "conditions": [ready | {"observedGeneration": 1, "lastTransitionTime": time}],
    }
