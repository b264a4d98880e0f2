# The sources' theorems, checked against the scenarios of the config's section `theory`.


rule theory:
    input:
        THEORY,
        create_summary_input(CONFIG.targets["theory"]),


rule verdicts:
    input:
        summaries=create_summary_input(CONFIG.targets["theory"]),
        marker=METADATA_MARKER,
    output:
        csv=report(
            "results/theory/verdicts.csv",
            caption="../report/verdicts.rst",
            category="Tables",
            labels={"table": "verdicts"},
        ),
        readable=expand("results/theory/verdicts.{suffix}", suffix=["md", "tex", "html"]),
        terms="results/theory/terms.csv",
    log:
        "results/logs/verdicts.log",
    resources:
        mem_mb=scale_resource(2000),
        runtime=scale_resource(20),
    params:
        code=REPORT_CODE,
    shell:
        "{PYTHON:q} driftvol.study.report verdicts --from {input.summaries:q} --to {output:q}"
        " 2>&1 | tee {log:q} >&2"
