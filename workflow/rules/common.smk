# The validated config, the plans made from it, and the functions that the rules share.

import json
import os
import sys
from functools import partial
from pathlib import Path

from snakemake.exceptions import WorkflowError

from driftvol.errors import InputError
from driftvol.files import write_text
from driftvol.plugins.loading import NAME_PATTERN
from driftvol.study.execution.batch import format_range
from driftvol.study.execution.cache_key import PACKAGE_DIRECTORY, hash_files, list_source_files
from driftvol.study.design.config import KINDS, Config
from driftvol.study.execution.plan import Plan
from driftvol.study.execution.store import FORCE_VARIABLE
from driftvol.study.report.catalogue import list_figures, list_tables
from driftvol.study.report.obsolete import remove_obsolete_outputs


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
# directory, so outputs that have no metadata are older than it and are rebuilt. A rule cannot
# create it, since a missing input triggers no job whose output exists.
METADATA_MARKER = Path(".snakemake/driftvol-marker")
if not METADATA_MARKER.exists():
    write_text(METADATA_MARKER, "")
# In results/batches/, so that deleting the batch files also deletes their jobs' outputs.
BATCH_MARKER = "results/batches/jobs/{study}/{model}/{size}/{replications}.{digest}.done"
BATCH_BENCHMARK = "results/benchmarks/{study}/{model}/{size}/{replications}.{digest}.tsv"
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
    model=NAME_PATTERN,
    size="[0-9]+",
    replications="[0-9]+-[0-9]+",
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


def list_round_batches(study, number):
    """List the outputs of the jobs of round `number`: models x sizes x ranges of replications."""
    plan = PLANS[study]
    ranges = plan.split_range(plan.study.rounds[number - 1])
    return [
        path
        for (model, size), keys in plan.group_experiments(number).items()
        for path in expand(
            BATCH_MARKER,
            study=study,
            model=model,
            size=size,
            replications=list(map(format_range, ranges)),
            digest=plan.compute_job_digest(keys),
        )
    ]


def list_batches(wildcards):
    """List the batches of a study up to round `wildcards.number`, by default of all its rounds."""
    study, paths = wildcards.study, list_round_batches(wildcards.study, 1)
    for number in range(1, int(wildcards.get("number", len(PLANS[study].study.rounds)))):
        paths += checkpoints.round.get(study=study, digest=wildcards.digest, number=number).output
        if not (added_paths := list_round_batches(study, number + 1)):
            break
        paths += added_paths
    return paths


def export_forced_batches():
    """Tell the batch jobs, through their environment, whether to ignore the stored files."""
    if workflow.dag_settings.forceall or "batch" in workflow.dag_settings.forcerun:
        os.environ[FORCE_VARIABLE] = "1"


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
