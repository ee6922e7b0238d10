"""Renovate, set up to do the same job as repin and nothing more."""

import json
from collections.abc import Callable
from pathlib import Path

from harness.bench import Bench
from harness.measure import Job, Output

CONFIG = {
    "onboarding": False,
    "requireConfig": "ignored",
    "enabledManagers": ["kubernetes", "kustomize"],
    "kubernetes": {"managerFilePatterns": ["/deployment\\.yaml$/"]},
    "hostRules": [{"matchHost": "127.0.0.1", "insecureRegistry": True}],
    "fetchChangeLogs": "off",
    "osvVulnerabilityAlerts": False,
    "vulnerabilityAlerts": {"enabled": False},
    "dependencyDashboard": False,
    "packageRules": [{"matchDatasources": ["docker"], "groupName": "images"}],
    "prHourlyLimit": 0,
    "gitAuthor": "ci <ci@example.test>",
}


def job(
    bench: Bench, cwd: Path, settings: dict[str, object], check: Callable[[Output], None]
) -> Job:
    """One run, with an empty cache."""
    home = bench.folder()
    (home / "config.json").write_text(json.dumps(CONFIG | settings | {"baseDir": str(home)}))
    return Job(
        [bench.tools / "renovate/node_modules/.bin/renovate"],
        cwd,
        check,
        runs=1,
        environment={"RENOVATE_CONFIG_FILE": str(home / "config.json")},
        is_peer=True,
    )
