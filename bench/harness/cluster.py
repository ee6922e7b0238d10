"""etcd and kube-apiserver on loopback, with Flux's CRDs."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.bench import Bench
from harness.measure import expect
from harness.servers import free_address, serving, wait_until

TOKEN = "bench"
IMAGES = "/apis/image.toolkit.fluxcd.io/v1"


@dataclass(frozen=True)
class Cluster:
    bench: Bench
    url: str
    folder: Path

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    def kubectl(self, words: str, text: str = "") -> str:
        return self.bench.call(
            "kubectl", "--kubeconfig", self.kubeconfig, *words.split(), text=text
        )

    def items(self, path: str) -> list[Any]:
        return list(json.loads(self.kubectl(f"get --raw {path}"))["items"])

    def requests(self, method: str, bodies: Iterable[tuple[str, object]]) -> list[str | Path]:
        """A curl command that sends each body to its path, 16 at a time, and prints each status."""
        kind = "merge-patch+json" if method == "PATCH" else "json"
        common = (
            f'request = {method}\ncacert = "{self.folder}/tls.crt"\noauth2-bearer = {TOKEN}\n'
            f'header = "Content-Type: application/{kind}"\n'
            'output = /dev/null\nwrite-out = "%{http_code} "\n'
        )
        config = "next\n".join(
            f'{common}url = "{self.url}{path}"\ndata = {json.dumps(json.dumps(body))}\n'
            for path, body in bodies
        )
        file = self.bench.folder({"requests": config}) / "requests"
        return ["curl", "--no-progress-meter", "--parallel", "--parallel-max", "16", "-K", file]

    def create(self, namespace: str, objects: list[Any]) -> None:
        """Makes the namespace, and these objects in it."""
        self.kubectl(f"create namespace {namespace}")
        paths = (
            f"/apis/{one['apiVersion']}/namespaces/{namespace}/{plural(one['kind'])}"
            for one in objects
        )
        statuses = self.bench.call(*self.requests("POST", zip(paths, objects, strict=True)))
        expect("objects created", statuses.count("201"), len(objects))


def plural(kind: str) -> str:
    return (kind[:-1] + "ies" if kind.endswith("y") else kind + "s").lower()


def flux_crds(bench: Bench) -> str:
    extra = "--components-extra=image-reflector-controller,image-automation-controller"
    wanted = 'select(.spec.names.kind // "" | test("^Image|^GitRepository$"))'
    return bench.call("yq", wanted, text=bench.call("flux", "install", "--export", extra))


@contextmanager
def cluster(bench: Bench) -> Iterator[Cluster]:
    client, peer, api = f"http://{free_address()}", f"http://{free_address()}", free_address()
    server = {"server": f"https://{api}", "certificate-authority": "tls.crt"}
    config = {
        "clusters": [{"name": "bench", "cluster": server}],
        "users": [{"name": "bench", "user": {"token": TOKEN}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "current-context": "bench",
    }
    at = bench.folder({"kubeconfig": json.dumps(config), "users": f"{TOKEN},me,1,system:masters"})
    certificate = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        " -keyout tls.key -out tls.crt"
    )
    bench.call(*certificate.split(), cwd=at)
    etcd = (
        f"etcd --listen-client-urls {client} --advertise-client-urls {client}"
        f" --listen-peer-urls {peer} --initial-advertise-peer-urls {peer}"
        f" --initial-cluster default={peer}"
    )
    api_server = (
        f"env -C {at} kube-apiserver --etcd-servers={client} --bind-address=127.0.0.1"
        f" --advertise-address=127.0.0.1 --secure-port={api.split(':')[1]}"
        " --endpoint-reconciler-type=none --tls-cert-file=tls.crt --tls-private-key-file=tls.key"
        " --token-auth-file=users --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24"
        f" --service-account-issuer=https://{api} --service-account-key-file=tls.crt"
        " --service-account-signing-key-file=tls.key"
    )
    health = f"{client}/health"
    with serving(bench, etcd.split(), health), serving(bench, api_server.split(), health):
        ask = (
            f"curl -s --cacert {at}/tls.crt --oauth2-bearer {TOKEN} https://{api}/readyz; sleep .2"
        )
        wait_until("kube-apiserver", lambda: bench.call("sh", "-c", ask) == "ok")
        started = Cluster(bench, f"https://{api}", at)
        started.kubectl("create -f -", flux_crds(bench))
        served = "api-resources -o name"
        wait_until("the CRDs", lambda: started.kubectl(served).count("fluxcd.io") == 4)
        yield started
