# snakemake --profile profiles/slurm. Memory and run time come from the rules.
executor: slurm
jobs: 100
retries: 2
show-failed-logs: true
latency-wait: 60
# The plugin drops an array that is smaller than both slurm-array-limit and the number of jobs that
# this rate holds back. A higher rate would give task indices above Slurm's default MaxArraySize.
max-jobs-per-timespan: 1000/1s
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
