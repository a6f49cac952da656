#!/usr/bin/env bash
# Installs xnnq as users do, outside the checkout, and runs the demo.
set -euo pipefail
project="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" -m venv venv
pip() { venv/bin/python -m pip --quiet --disable-pip-version-check "$@"; }

echo "== A wheel built from the sdist"
pip install build
venv/bin/python -m build --outdir dist "$project" >build.log 2>&1 || { cat build.log; exit 1; }
pip install dist/*.whl
venv/bin/xnnq demo

echo "== A git URL, built without OpenMP"
pip uninstall --yes xnnq
XNNQ_OPENMP=0 pip install --no-cache-dir "git+file://$project"
venv/bin/xnnq info | grep -E '^OpenMP: +no$'
venv/bin/xnnq demo
