#!/usr/bin/env bash
# usage: install.sh [PYTHON [REQUIREMENT...]]
#  e.g. install.sh python3.11 numpy==1.26.0 pyarrow==16.0.0
# Installs the last commit in two ways, each into an empty environment, and runs the main jobs.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
python=${1:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$project" source
cp -r source/fixtures/demo .
"$python" -m venv builder
builder/bin/pip install --quiet build
builder/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }

for origin in dist/*.whl "git+file://$work/source"; do
    "$python" -m venv --clear user
    user/bin/pip install --quiet "$origin" "${@:2}"
    user/bin/deteval eval demo/gt.json demo/dt.json --verify | tail -n 1
    user/bin/deteval report demo/gt.json demo/dt.json demo/dt_b.json -o report.html >/dev/null
    grep -q 'traffic light' report.html
    user/bin/deteval convert demo/dt.json dt.parquet --to parquet >/dev/null
    user/bin/deteval eval demo/gt.json dt.parquet --plots plots >/dev/null
    user/bin/deteval eval demo/gt.json demo/dt.json --protocol dota >/dev/null 2>&1
    user/bin/python -c 'import sys, numpy; print(sys.version.split()[0], "numpy", numpy.__version__)'
    echo "works from ${origin##*/}"
done
