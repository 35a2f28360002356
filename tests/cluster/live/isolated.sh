#!/usr/bin/env bash
# Runs a command with a network and processes of its own: it reaches nobody, and leaves none behind.
set -euo pipefail

if [[ $$ != 1 ]]; then
    exec unshare --net --uts --pid --fork --mount-proc --kill-child "$0" "$@"
fi

address=192.0.2.1 # Ray's nodes and Slurm want one besides loopback
ip link set lo up
ip link add near type veth peer name far
ip address add "$address/24" dev near
ip link set near up
ip link set far up

hostname testbed
hosts=$(mktemp)
printf '127.0.0.1 localhost\n%s testbed head mlflow postgres\n' "$address" >"$hosts"
chmod a+r "$hosts"
mount --bind "$hosts" /etc/hosts
rm "$hosts"

export VIT_SEARCH_ISOLATED=1
"$@" || exit # not by exec: the first process must stay, to reap orphans
