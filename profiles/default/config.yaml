# Snakemake reads this without being asked.
rerun-incomplete: true
scheduler: greedy  # jobs are alike, and the solver takes longer than many of them
# The Slurm plugin passes all the commands of an array in one argument, which Linux limits to 128 KiB.
slurm-array-limit: 40
