"""Images and their tags, in a registry's storage or in a snapshot."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

TAGS = 500
OLD, NEW = "1.0.0", "1.49.9"
HOST = "registry.example.test"


def name(index: int, host: str = HOST) -> str:
    return f"{host}/bench/app{index}"


def tags(count: int) -> list[str]:
    return [f"1.{number // 10}.{number % 10}" for number in range(count)]


def snapshot(images: Iterable[str], offered: tuple[str, ...] = (OLD, NEW)) -> str:
    """A file for --tags."""
    return json.dumps({image: {tag: {} for tag in offered} for image in images})


def seed(storage: Path, count: int) -> None:
    """Writes docker-registry's files directly, since pushing 100,000 tags takes half an hour."""
    root = storage / "docker/registry/v2"
    first = root / "repositories/bench/app0"

    def write(path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def store(links: str, content: object) -> dict[str, object]:
        text = json.dumps(content)
        digest = hashlib.sha256(text.encode()).hexdigest()
        write(root / f"blobs/sha256/{digest[:2]}/{digest}/data", text)
        write(first / f"{links}/sha256/{digest}/link", f"sha256:{digest}")
        return {"digest": f"sha256:{digest}", "size": len(text)}

    media = "application/vnd.oci.image.{}.v1+json".format
    image = {"architecture": "amd64", "os": "linux", "created": "2024-01-01T00:00:00Z"}
    for tag in tags(TAGS):
        config = store("_layers", image | {"config": {"Labels": {"version": tag}}})
        manifest = store(
            "_manifests/revisions",
            {
                "schemaVersion": 2,
                "mediaType": media("manifest"),
                "config": {"mediaType": media("config"), **config},
                "layers": [],
            },
        )
        write(first / f"_manifests/tags/{tag}/current/link", str(manifest["digest"]))
    for index in range(1, count):
        first.with_name(f"app{index}").symlink_to(first.name)


def replace_newest(storage: Path, tag: str) -> None:
    """Renames the highest tag of every image that `seed` wrote, so the lists keep their length."""
    folder = storage / "docker/registry/v2/repositories/bench/app0/_manifests/tags"
    newest = max(os.listdir(folder), key=lambda name: tuple(map(int, name.split("."))))
    (folder / newest).rename(folder / tag)
