#!/bin/bash
#SBATCH --job-name={{ name }}
#SBATCH --nodes={{ nodes }}
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task={{ cpus }}
#SBATCH --mem={{ memory }}G
{% if gpus %}
#SBATCH --gres=gpu:{{ gpus }}
{% endif %}
{% if partition %}
#SBATCH --partition={{ partition }}
{% endif %}
{% if account %}
#SBATCH --account={{ account }}
{% endif %}
#SBATCH --time={{ minutes }}
#SBATCH --signal=B:USR1@{{ warning }}
#SBATCH --requeue
#SBATCH --output=%x-%j.log
#SBATCH --open-mode=append
# shellcheck disable=SC1003,SC2016,SC2054,SC2088,SC2317 # arguments are text, and traps are reached
set -euo pipefail

cd {{ workdir | bash }}
python={{ python | bash }}
export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}{{ root | bash }} PYTHONUNBUFFERED=1
search=("$python" {{ search | map("bash") | join(" ") }})
{% if not gpus %}
export CUDA_VISIBLE_DEVICES=
{% endif %}

scratch=$(mktemp -d)
launchers=()
finish() {
    for launcher in "${launchers[@]}"; do kill -USR1 "$launcher" || true; done
    wait
    rm -rf "$scratch"
}
trap finish EXIT
{% if space %}

printf %s {{ space.text | bash }} >"$scratch"/{{ space.name }}
search+=(--space "$scratch"/{{ space.name }})
{% endif %}
{% if nodes > 1 %}

# A token for this run alone. Each node prints the cluster's address once it is up.
RAY_AUTH_TOKEN=$("$python" -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
node=("$python" -P -m pipeline.cluster.start_node --num-gpus={{ gpus }})
mkfifo "$scratch/head" "$scratch/workers"

"${node[@]}" --head >"$scratch/head" &
launchers+=($!)
read -r address <"$scratch/head"

srun --nodes={{ nodes - 1 }} --ntasks={{ nodes - 1 }} --cpus-per-task={{ cpus }} --exclude="$SLURMD_NODENAME" --export=ALL \
    --kill-on-bad-exit=0 --wait=0 "${node[@]}" --address="$address" >"$scratch/workers" &
launchers+=($!)
exec 3<"$scratch/workers"
for _ in $(seq {{ nodes - 1 }}); do read -r -t 120 -u 3 || break; done # a late node joins later
search+=(--address "$address")
{% endif %}

# Near the time limit the search checkpoints and stops, and the job goes back in the queue.
"${search[@]}" &
driver=$! warned=false status=0
trap 'warned=true; kill -TERM "$driver" || true' USR1
wait "$driver" || status=$?
if $warned; then
    status=0
    wait "$driver" || status=$? # the signal cut the first wait short
    if ((status == 143)); then
        trap - EXIT
        finish
        scontrol requeue "$SLURM_JOB_ID"
    fi
fi
exit "$status"
