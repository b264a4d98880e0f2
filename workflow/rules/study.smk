# Simulating, estimating and aggregating.
#
# These files have a digest of their settings and code in their names. A change gives new
# file names, so the rules need not list the code among their inputs.
#
# Here and in the other rules, `tee` sends a job's messages to both its log and the terminal.


# One job for each study, model, size and range of replications. It fits every method at every swept
# value, except where results/batches/ has that replication from any earlier config. Its output
# marks those batch files as complete.
rule batch:
    output:
        touch(redirect_in_array_wrapper(BATCH_MARKER)),
    log:
        "results/logs/batches/{study}/{model}/{size}/{replications}.{digest}.log",
    benchmark:
        redirect_in_array_wrapper(BATCH_BENCHMARK)
    # The longest first, and all before the figures, which then use the idle cores.
    priority: lambda wildcards: estimate_job_resources(wildcards)["runtime"]
    threads: 1
    resources:
        mem_mb=scale_batch_resource("mem_mb"),
        runtime=scale_batch_resource("runtime"),
    shell:
        "{PYTHON:q} driftvol.study batch {CONFIG_JSON:q} {wildcards.study:q} {wildcards.model:q}"
        " {wildcards.size} {wildcards.replications} {wildcards.digest} 2>&1 | tee {log:q} >&2"


# With `relative_mcse`: selects the experiments whose replications the next round doubles.
checkpoint round:
    input:
        list_batches,
    output:
        "results/summaries/{study}.{digest}.round{number}.json",
    log:
        "results/logs/summaries/{study}.{digest}.round{number}.log",
    localrule: True
    shell:
        "{PYTHON:q} driftvol.study round {CONFIG_JSON:q} {wildcards.study:q} {wildcards.number}"
        " 2>&1 | tee {log:q} >&2"


rule aggregate:
    input:
        list_batches,
    output:
        "results/summaries/{study}.{digest}.npz",
    log:
        "results/logs/summaries/{study}.{digest}.log",
    priority: 1
    resources:
        mem_mb=scale_aggregation_resource("mem_mb"),
        runtime=scale_aggregation_resource("runtime"),
    shell:
        "{PYTHON:q} driftvol.study aggregate {CONFIG_JSON:q} {wildcards.study:q}"
        " 2>&1 | tee {log:q} >&2"


rule calibration:
    input:
        lambda wildcards: list_source_files(
            "driftvol.study.execution.calibration", "driftvol.models.variance"
        ),
        METADATA_MARKER,
    output:
        "results/tables/calibration.csv",
    log:
        "results/logs/calibration.log",
    resources:
        mem_mb=scale_resource(2000),
        runtime=scale_resource(30),
    params:
        design=json.dumps(
            [
                CONFIG.seed,
                CONFIG.calibration.model_dump(),
                [CONFIG.studies["volatility"].settings[name] for name in ("dt", "substeps")],
            ]
        ),
    shell:
        "{PYTHON:q} driftvol.study calibrate {CONFIG_JSON:q} {output:q} 2>&1 | tee {log:q} >&2"
