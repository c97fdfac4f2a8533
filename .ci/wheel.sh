# shellcheck shell=bash
# Sourced by the checks: install a wheel built from the sdist in a new venv, and go to a copy of
# the sdist without its source folder, so that the tests there import the installed package.
source "$(dirname "${BASH_SOURCE[0]}")/venv.sh"

python -m pip install --quiet build setuptools Cython
python -m build --no-isolation --outdir "$scratch" . > "$scratch/build.log" 2>&1 ||
    { cat "$scratch/build.log"; exit 1; }
grep -i "warning" "$scratch/build.log" || true
cd "$scratch" || exit
python -m pip install --quiet "$(echo fastms-*.whl)[test]"
tar -xf fastms-*.tar.gz
cd fastms-*/ || exit
rm -r fastms
