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
    select_status_command()
    require_whole_array()


onsuccess:
    remove_obsolete()


rule all:
    default_target: True
    input:
        RESULTS,
        # Named here too, or results from another config could pass for up to date.
        request_summaries(KINDS),
