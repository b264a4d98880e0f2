# Every method, and the peers that are installed, on the same samples.


localrules:
    comparison_provenance,


rule compare:
    input:
        COMPARISON,
        create_summary_input(CONFIG.targets["compare"]),


rule comparison_tables:
    input:
        summaries=create_summary_input(CONFIG.targets["compare"]),
        marker=METADATA_MARKER,
    output:
        markdown="results/compare/compare.md",
        csv="results/compare/compare.csv",
        failures="results/compare/compare_failures.csv",
    log:
        "results/logs/comparison_tables.log",
    resources:
        mem_mb=scale_resource(2000),
        runtime=scale_resource(20),
    params:
        code=REPORT_CODE,
    shell:
        "{PYTHON:q} driftvol.study.report comparison --from {input.summaries:q} --to {output:q}"
        " 2>&1 | tee {log:q} >&2"


rule comparison_provenance:
    input:
        create_summary_input(CONFIG.targets["compare"]),
        METADATA_MARKER,
    output:
        "results/compare/compare_provenance.json",
    log:
        "results/logs/comparison_provenance.log",
    params:
        studies=CONFIG.targets["compare"],
    shell:
        "{PYTHON:q} driftvol.study record {CONFIG_JSON:q} {output:q} {params.studies:q}"
        " 2>&1 | tee {log:q} >&2"
