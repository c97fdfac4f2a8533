# shellcheck shell=bash
# Sourced by the checks: go to the repository's root and enter a venv that goes away on exit.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${PYTHON:-python3}" -m venv "$scratch/venv"
export PATH="$scratch/venv/bin:$PATH"
python -m pip install --quiet "pip>=25.1"
