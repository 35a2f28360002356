#!/usr/bin/env bash
# Installs the programs that the tests of this folder run, if any is missing.
set -euo pipefail

packages=(iproute2 munge postgresql shellcheck slurm-client slurmctld slurmd strace)
if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u) != installed ]]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

# Debian 12 has only the first Compose. The tests need no Docker engine.
if ! docker compose version &>/dev/null && [[ ! -e .venv/compose/bin/docker-compose ]]; then
    micromamba create --quiet --yes --prefix "$PWD/.venv/compose" --channel conda-forge docker-compose
fi
