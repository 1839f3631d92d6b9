#!/usr/bin/env bash
# Submits an experiment as a job array of shards, and a job that then merges and summarizes them.
set -euo pipefail

usage="usage: submit.sh [OPTION...] EXPERIMENT DIR [-- SBATCH OPTION...]

  --shards N        the size of the job array; default: 4
  --cpus N          for each shard to compile on; default: a GPU's share of its node, up to 8
  --partition NAME
  --gpu-type TYPE   as the cluster's GRES calls it, such as h100; default: any
  --no-gpu          for an experiment on a recording
  --nodelist LIST   run only on nodes among these, such as gpu[01-04]
  --time LIMIT      for each shard; default: 1:00:00

DIR, EXPERIMENT and \$KSELECT (default: kselect) must be where every node can reach them.
It prints the ids of both jobs. To finish a run that was cut short, submit it again."

misuse() {
    echo "submit.sh: $1" >&2
    exit 2
}

# One GPU's share of the cores on the largest node that a shard may get, from 2 to 8. sbatch would
# refuse a fixed number on a cluster whose nodes have fewer.
default_cpus() {
    { sinfo --noheader --Node --format='%c %G' ${partition:+"--partition=$partition"} \
        ${nodelist:+"--nodes=$nodelist"} 2>/dev/null || true; } |
        awk -v wanted="${gres%1}" '
            at = index($2, wanted) {
                match(substr($2, at), /:[0-9]+([(,]|$)/)
                gpus = int(substr($2, at + RSTART))
                share = int($1 / (gpus > 0 ? gpus : 1))
                if (share < 2) share = $1 < 2 ? 1 : 2
                if (share > most) most = share
            }
            END { print (most == 0 ? 4 : most > 8 ? 8 : most) }'
}

shards=4 cpus='' partition='' gres=gpu:1 nodelist='' time=1:00:00
both=() operands=()
while (($#)); do
    case $1 in
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
    --shards | --cpus | --partition | --gpu-type | --nodelist | --time)
        [[ -n ${2:-} ]] || misuse "$1 needs a value"
        case $1 in
        --shards) shards=$2 ;;
        --cpus) cpus=$2 ;;
        --partition) partition=$2 && both+=("--partition=$2") ;;
        --gpu-type) gres=gpu:$2:1 ;;
        --nodelist) nodelist=$2 ;;
        --time) time=$2 ;;
        esac
        shift 2
        ;;
    --no-gpu) gres=none && shift ;;
    -h | --help) echo "$usage" && exit ;;
    --) both+=("${@:2}") && break ;;
    -*) misuse "there is no option $1" ;;
    *) operands+=("$1") && shift ;;
    esac
done
((${#operands[@]} == 2)) || misuse "$usage"
[[ $shards =~ ^[1-9][0-9]*$ ]] || misuse "--shards takes a number above 0"
[[ $cpus =~ ^([1-9][0-9]*)?$ ]] || misuse "--cpus takes a number above 0"
kselect=$(command -v "${KSELECT:-kselect}") || misuse "cannot find kselect; set KSELECT"
kselect=$(realpath "$kselect")
experiment=$(realpath --canonicalize-existing -- "${operands[0]}")

# Before Slurm 23.02, sbatch's own --nodelist gives each task all of the listed nodes.
if [[ -n $nodelist ]]; then
    all=$(sinfo --noheader --Node --format=%N | sort -u)
    wanted=$(scontrol show hostnames "$nodelist" | sort -u)
    unknown=$(comm -13 <(echo "$all") <(echo "$wanted") | paste -sd,)
    [[ -z $unknown ]] || misuse "the cluster has no node $unknown"
    others=$(comm -23 <(echo "$all") <(echo "$wanted") | paste -sd,)
    [[ -z $others ]] || both+=("--exclude=$others")
fi

# A replay compiles nothing, and sbatch takes no --cpus-per-task beside --cpus-per-gpu.
if [[ -z $cpus && $gres != none && "${both[*]}" != *--cpus-per-gpu* && ! -v SBATCH_CPUS_PER_GPU ]]; then
    cpus=$(default_cpus)
fi

mkdir -p -- "${operands[1]}/slurm"
here=$(dirname "$(realpath "$0")")
folder=$(realpath -- "${operands[1]}")
logs=${folder//%/%%}/slurm # Slurm would expand a % in the folder's name
both+=(--parsable "--chdir=$folder")

array=$(sbatch --array="0-$((shards - 1))" --gres="$gres" --time="$time" \
    ${cpus:+"--cpus-per-task=$cpus"} --output="$logs/shard-%a.log" "${both[@]}" \
    "$here/shard.sbatch" "$kselect" "$experiment" "$shards")
array=${array%%;*}

# afterany, so that a shard that failed is named, and leaves no job waiting for ever.
gather=$(sbatch --dependency="afterany:$array" --output="$logs/gather.log" "${both[@]}" \
    "$here/gather.sbatch" "$kselect") || {
    echo "the shards are queued as job $array; when they have ended, run kselect merge on $folder" >&2
    exit 1
}
echo "$array ${gather%%;*}"
