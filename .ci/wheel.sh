# shellcheck shell=bash
# Sourced by the checks: install a wheel built from the sdist in a new venv, and go to a copy of
# the sdist without its source folder, so that the tests there import the installed package.
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"

python -m pip install --quiet build
python -m build --outdir "$scratch" .
cd "$scratch" || exit
python -m pip install --quiet "$(echo fastms-*.whl)[test]"
tar -xf fastms-*.tar.gz
cd fastms-*/ || exit
rm -r fastms
