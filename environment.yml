# From the project's root: conda env create -f environment.yml && conda activate driftvol
name: driftvol
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.15
  - c-compiler  # Snakemake's immutables has no wheel
  - pip
  - pip:
      - snakemake>=9.27,<10
      - --editable .
