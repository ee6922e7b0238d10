#!/usr/bin/env python3
"""Checks `repin render` against the recorded kustomize conformance cases.

Usage: kustomize_conformance.py REPIN SHARED
"""

import difflib
import subprocess
import sys
from pathlib import Path


def disagreement(repin: Path, case: Path) -> str | None:
    """How repin's answer differs from the recorded one, if it does."""
    flags = case / "flags"
    command = [
        str(repin),
        "render",
        "-C",
        ".",
        *(flags.read_text().split() if flags.exists() else []),
        (case / "root").read_text().strip(),
    ]
    run = subprocess.run(command, cwd=case / "input", capture_output=True, timeout=60, check=False)
    if (case / "expected-error.txt").exists():
        refused = run.returncode in (1, 2) and not run.stdout
        return None if refused else f"should fail, and exited with {run.returncode}"
    if run.returncode != 0:
        return run.stderr.decode(errors="replace")
    expected = (case / "expected.yaml").read_bytes()
    if run.stdout == expected:
        return None
    lines = [text.decode(errors="replace").splitlines() for text in (expected, run.stdout)]
    return "\n".join(list(difflib.unified_diff(lines[0], lines[1], "kustomize", "repin"))[:30])


def main() -> int:
    repin, shared = (Path(argument).resolve() for argument in sys.argv[1:])
    cases = sorted(root.parent for root in (shared / "conformance/kustomize").glob("*/root"))
    failed = 0
    for case in cases:
        if (problem := disagreement(repin, case)) is not None:
            failed += 1
            print(f"FAIL {case.name}\n{problem}")
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
