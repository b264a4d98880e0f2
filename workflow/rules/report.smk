# Figures, tables and the provenance record.


localrules:
    provenance,
    snapshot,


# One job draws all the figures of a study, since importing matplotlib costs as much as a figure.
for study in dict.fromkeys(spec.study for spec in FIGURES.values()):

    rule:
        name:
            f"{study}_figures"
        input:
            summary=create_summary_input([study]),
            marker=METADATA_MARKER,
        output:
            png=[mark_figure_for_report(*item) for item in select_figures(study).items()],
            pdf=expand("results/{stem}.pdf", stem=select_figures(study)),
        log:
            f"results/logs/figures/{study}.log",
        resources:
            mem_mb=scale_resource(2000),
            runtime=scale_resource(20),
        params:
            code=REPORT_CODE,
            settings=partial(format_figure_settings, study),
        shell:
            "{PYTHON:q} driftvol.study.report figures {params.settings:q}"
            " --from {input.summary:q} --to {output:q} 2>&1 | tee {log:q} >&2"


for study, directory_name in TABLES.items():

    rule:
        name:
            f"{study}_tables" if study in KINDS else f"{study}_scenario_tables"
        input:
            summary=create_summary_input([study]),
            marker=METADATA_MARKER,
        output:
            cells=[mark_table_for_report(study, stem) for stem in list_table_stems(study)],
            readable=expand(
                "results/{stem}.{suffix}",
                stem=list_table_stems(study),
                suffix=["md", "tex", "html"],
            ),
            details=expand(
                "results/{directory}/{study}_{name}.csv",
                directory=directory_name,
                study=study,
                name=["replications", "ratios"]
                + ["failures"] * (CONFIG.studies[study].design.on_error == "record"),
            ),
        log:
            f"results/logs/tables/{study}.log",
        resources:
            mem_mb=scale_resource(2000),
            runtime=scale_resource(20),
        params:
            code=REPORT_CODE,
        shell:
            "{PYTHON:q} driftvol.study.report tables --from {input.summary:q} --to {output:q}"
            " 2>&1 | tee {log:q} >&2"


rule provenance:
    input:
        create_summary_input(KINDS),
        METADATA_MARKER,
    output:
        "results/provenance.json",
    log:
        "results/logs/provenance.log",
    params:
        studies=KINDS,
    shell:
        "{PYTHON:q} driftvol.study record {CONFIG_JSON:q} {output:q} {params.studies:q}"
        " 2>&1 | tee {log:q} >&2"


SNAPSHOT_SOURCES = [
    *(path for path in RESULTS + COMPARISON if not path.endswith((".pdf", ".tex"))),
    *(path for path in THEORY if path.endswith(("verdicts.csv", "verdicts.md", "terms.png"))),
    "results/tables/calibration.csv",
]


# The outputs are files: a directory output would delete the benchmarks' tables beside them.
rule snapshot:
    input:
        SNAPSHOT_SOURCES,
    output:
        [f"results/reference/{Path(path).name}" for path in SNAPSHOT_SOURCES],
    log:
        "results/logs/snapshot.log",
    shell:
        "{PYTHON:q} driftvol.study.report snapshot --from {input:q} --to {output:q}"
        " 2>&1 | tee {log:q} >&2"
