#!/bin/bash
# A real single-node Slurm for tests, in its own network namespace (loopback only). Needs root and
#   apt-get install --no-install-recommends slurmctld slurmd slurm-client munge iproute2
# Usage: local-slurm.sh DIRECTORY start | run COMMAND... | stop
set -euo pipefail
D=$1
NS=$(basename "$D")
shift
export SLURM_CONF=$D/slurm.conf
run_in_namespace() { nsenter --net="/run/netns/$NS" "$@"; }

start() {
    ip netns add "$NS"  # fails if already started
    ip -n "$NS" link set lo up
    # Slurm resolves with AI_ADDRCONFIG, for which 127.0.0.1 alone does not count as IPv4.
    ip -n "$NS" addr add 127.0.0.2/8 dev lo
    install -d -m 755 "$D" "$D/state" "$D/spool" "$D/bin"
    # Snakemake's jobstep plugin drops SLURM_CONF before it calls srun; this puts it back.
    printf '#!/bin/sh\nSLURM_CONF="%s" exec "%s" "$@"\n' "$SLURM_CONF" "$(command -v srun)" > "$D/bin/srun"
    chmod +x "$D/bin/srun"
    [ -f "$D/munge.key" ] || mungekey --create --keyfile="$D/munge.key"
    cat > "$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$D/munge.sock
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool
SlurmctldPidFile=$D/slurmctld.pid
SlurmdPidFile=$D/slurmd.pid
SlurmctldLogFile=$D/slurmctld.log
SlurmdLogFile=$D/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MinJobAge=300
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=8000
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF
    munged --key-file="$D/munge.key" --socket="$D/munge.sock" --pid-file="$D/munged.pid" \
        --log-file="$D/munged.log" --seed-file="$D/munged.seed"
    run_in_namespace slurmctld -c
    run_in_namespace slurmd -c
    for _ in $(seq 30); do
        [ "$(run_in_namespace sinfo -h -o %t)" = idle ] && return
        sleep 1
    done
    echo "node did not become idle; see $D/*.log" >&2
    return 1
}

stop() {
    if [ -f "$D/slurmctld.pid" ]; then  # let no job outlive the daemons
        run_in_namespace scancel --partition=debug || true
        for _ in $(seq 20); do [ -z "$(run_in_namespace squeue -h)" ] && break; sleep 0.5; done
    fi
    for name in slurmd slurmctld munged; do
        [ -f "$D/$name.pid" ] || continue
        pid=$(cat "$D/$name.pid")
        if [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = "$name" ]; then
            kill "$pid"
            for _ in $(seq 50); do [ -d "/proc/$pid" ] || break; sleep 0.2; done
        fi
        rm -f "$D/$name.pid"
    done
    if [ -e "/run/netns/$NS" ]; then ip netns delete "$NS"; fi
}

case ${1:-} in
    start) start ;;
    stop) stop ;;
    run) shift; PATH=$D/bin:$PATH run_in_namespace "$@" ;;
    *) echo "usage: $0 DIRECTORY start | run COMMAND... | stop" >&2; exit 2 ;;
esac
