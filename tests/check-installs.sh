#!/usr/bin/env bash
# Installs from a wheel and from a git URL, outside the checkout, and runs the packaged workflow
# and both commands with no environment on PATH. Usage: ./run bash tests/check-installs.sh
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

run_pip() { python -m pip --quiet --python environment "$@"; }
run_driftvol() { env -u VIRTUAL_ENV PATH=/usr/bin:/bin environment/bin/driftvol "$@"; }

unset PYTHONPATH
python -m pip wheel --quiet --no-deps --wheel-dir . "$root"
python -m venv --without-pip environment  # the two installs share only the dependencies
printf 'drift: {models: [model1]}\nvolatility: {sizes: [1000]}\n' >mine.yaml
for source in "$scratch"/*.whl "git+file://$root"; do
    run_pip install --no-compile --constraint "$root/requirements.txt" "$source"
    run_driftvol reproduce --preset quick --configfile mine.yaml --out out --quiet all
    test -s out/results/figures/figure1.png
    test "$(wc -l <out/results/tables/drift_mise.csv)" = 5

    run_driftvol simulate paths --out out/paths.csv
    run_driftvol drift out/paths.csv --path path --time time --value x --out out/drift >/dev/null
    run_driftvol simulate prices --size 1000 --out out/prices.csv
    run_driftvol volatility out/prices.csv --columns A B --out out/volatility >/dev/null
    for command in drift volatility; do
        test -s "out/$command/figure.png"
        grep -q '"converged": true' "out/$command/summary.json"
    done

    run_pip uninstall --yes driftvol
    rm -r out
    echo "installed and ran: $source"
done
