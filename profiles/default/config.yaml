# Snakemake reads this without being asked.
rerun-incomplete: true
scheduler: greedy  # jobs are alike, and the solver takes longer than many of them
