# The validated config, the plans made from it, and the functions that the rules share.

import json
import sys
from functools import cache, partial
from pathlib import Path

from snakemake.exceptions import WorkflowError

from driftvol.errors import InputError
from driftvol.files import write_text
from driftvol.plugins.loading import NAME_PATTERN
from driftvol.study.execution.cache_key import PACKAGE_DIRECTORY, hash_files, list_source_files
from driftvol.study.design.config import KINDS, Config
from driftvol.study.execution.plan import Plan
from driftvol.study.execution.precision import get_round_path, read_counts
from driftvol.study.report.catalogue import list_figures, list_tables
from driftvol.study.report.obsolete import remove_obsolete_outputs
from driftvol.study.execution.shards import plan_shards


def resolve_plugin_path(plugin):
    """Search the directory of each --configfile, then the working directory."""
    directories = [*(Path(file).parent for file in workflow.overwrite_configfiles), "."]
    candidates = (Path(directory, str(plugin)) for directory in directories)
    return next((str(path) for path in candidates if path.is_file()), plugin)


if isinstance(config["plugins"], list):
    config["plugins"] = [resolve_plugin_path(plugin) for plugin in config["plugins"]]
try:
    CONFIG = Config(
        {key: value for key, value in config.items() if key != "report"},
        is_validated=workflow.remote_exec,
    )
except InputError as error:
    raise WorkflowError(str(error)) from None

CONFIG_JSON = CONFIG.to_json()
PLANS = {name: Plan(study) for name, study in CONFIG.studies.items()}
FIGURES, TABLES = list_figures(CONFIG), list_tables(CONFIG)
# Without .snakemake/, Snakemake cannot detect a changed config. This input is recreated with that
# directory, so outputs that have no metadata are older than it and are rebuilt.
METADATA_MARKER = Path(".snakemake/driftvol-marker")
if not METADATA_MARKER.exists():
    write_text(METADATA_MARKER, "")
REPORT_CODE = hash_files(
    [
        *sorted(PACKAGE_DIRECTORY.glob("study/report/*.py")),
        *sorted(PACKAGE_DIRECTORY.glob("study/theory/*.py")),
        *list_source_files("driftvol.plotting.style"),
    ]
)
# The interpreter that runs Snakemake, whether or not its environment is on PATH. The flag -P
# keeps files in the working directory from shadowing modules.
PYTHON = [sys.executable, "-P", "-m"]


wildcard_constraints:
    study=NAME_PATTERN,
    digest="[0-9a-f]+",


def create_summary_input(studies):
    """Return an input function, so that only the studies that a run needs hash their code."""
    return lambda wildcards: [str(PLANS[study].summary_path) for study in studies]


def list_table_stems(study):
    names = [f"{study}_mise", *["published"] * (study == "drift")]
    return [f"{TABLES[study]}/{name}" for name in names]


def mark_table_for_report(study, stem):
    """Return the path of a CSV table, marked for the report unless the study has no cases."""
    path, name = f"results/{stem}.csv", Path(stem).name
    if not CONFIG.studies[study].cases:
        return path
    caption = "../report/published.rst" if name == "published" else "../report/table.rst"
    return report(path, caption=caption, category="Tables", labels={"table": name})


def list_outputs(*directories):
    """List the figures and the studies' own tables in these directories of results/."""
    tables = [stem for study in TABLES for stem in list_table_stems(study)]
    paths = [
        *expand("results/{stem}.{suffix}", stem=FIGURES, suffix=["png", "pdf"]),
        *expand("results/{stem}.{suffix}", stem=tables, suffix=["csv", "md", "tex"]),
    ]
    return [path for path in paths if Path(path).parent.name in directories]


def select_figures(study):
    return {stem: spec for stem, spec in FIGURES.items() if spec.study == study}


def mark_figure_for_report(stem, spec):
    caption = f"{spec.function.partition(':')[2]}.rst"
    if not Path(workflow.basedir, "workflow/report", caption).exists():
        caption = "means.rst"
    return report(
        f"results/{stem}.png",
        caption=f"../report/{caption}",
        category="Figures",
        labels={"figure": Path(stem).name},
    )


def format_figure_settings(study, wildcards):
    figures = {Path(stem).name: spec[1:] for stem, spec in select_figures(study).items()}
    return json.dumps({"figures": figures, "dpi": CONFIG.plot.dpi})


def count_job_slots():
    resources = workflow.resource_settings
    return (workflow.non_local_exec_or_dryrun and resources.nodes) or resources.cores or 1


@cache
def list_shards(study, number, target):
    """List the markers of the shards that `target` waits for, with the counts of round `number`.

    Complete shards stay in the list, or Snakemake would see changed inputs in the next run.
    """
    directory, plan = Path("results/shards", target.name), PLANS[study]
    complete_markers, settings = set(directory.glob("*.done")), workflow.dag_settings
    is_forced = settings.forceall or "batch" in settings.forcerun
    if workflow.remote_exec or (target.exists() and not is_forced):
        return sorted(complete_markers)
    shards = plan_shards(plan, read_counts(plan, number), count_job_slots(), is_forced)
    planned_shards = {directory / f"{shard.name}.done": shard for shard in shards}
    # A complete shard is replanned if its batch files were deleted.
    outdated_markers = complete_markers if is_forced else complete_markers & planned_shards.keys()
    if not workflow.dryrun:
        for marker in outdated_markers:
            marker.unlink()
        for marker, shard in planned_shards.items():
            write_text(marker.with_suffix(".json"), shard.to_json())
    return sorted(complete_markers - outdated_markers | planned_shards.keys())


def list_final_shards(wildcards):
    """List a study's shards. With `relative_mcse`, each round is a checkpoint."""
    plan, number = PLANS[wildcards.study], 1
    counts, rounds = plan.initial_counts, []
    while plan.study.design.relative_mcse:
        rounds += checkpoints.round.get(**wildcards, number=number).output
        number += 1
        if counts == (counts := read_counts(plan, number)):
            break
    return rounds + list_shards(wildcards.study, number, plan.summary_path)


def list_round_shards(wildcards):
    study, number = wildcards.study, int(wildcards.number)
    for previous in range(1, number):
        checkpoints.round.get(study=study, digest=wildcards.digest, number=previous)
    return list_shards(study, number, get_round_path(PLANS[study], number))


def remove_obsolete_results():
    """Remove the outputs of earlier configs from the directories that this run writes."""
    outputs = [str(path) for rule in workflow.rules for path in rule.output]
    directories = {Path(path).parent for job in workflow.dag.jobs for path in job.output}
    for name in ("figures", "tables", "compare", "theory"):
        if Path("results", name) in directories:
            remove_obsolete_outputs(Path("results", name), outputs)


RESULTS = [*list_outputs("figures", "tables"), "results/provenance.json"]
COMPARISON = [
    *expand("results/compare/compare{end}", end=[".md", ".csv", "_provenance.json"]),
    *list_outputs("compare"),
]
THEORY = [
    *expand("results/theory/{name}", name=["verdicts.csv", "verdicts.md", "terms.csv"]),
    *list_outputs("theory"),
]
# The report's template can read only the config.
config["report"] = [
    {"name": kind, "tables": list_table_stems(kind), "settings": json.dumps(study.to_dict())}
    for kind in KINDS
    if (study := CONFIG.studies[kind]).cases
]
