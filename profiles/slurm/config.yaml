# snakemake --profile profiles/slurm. Memory and run time come from the rules.
executor: slurm
jobs: 100
retries: 2
show-failed-logs: true
latency-wait: 60
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
