# Reproduces both studies: `snakemake --cores N`. Other targets: compare, theory, calibration, snapshot.

from snakemake.utils import min_version

min_version("9.27")


configfile: workflow.current_basedir.join("config.yaml").get_path_or_uri(secret_free=True)


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/cluster.smk"
include: "workflow/rules/study.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/compare.smk"
include: "workflow/rules/theory.smk"


onstart:
    export_forced_batches()
    select_status_command()
    require_array_within_job_limit()


onsuccess:
    remove_obsolete_results()


rule all:
    default_target: True
    input:
        RESULTS,
        # Without this input, results from another config could count as up to date.
        create_summary_input(KINDS),
