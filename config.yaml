# The two papers' studies. A file given with --configfile overrides any part of this one.
# docs/config.md explains each key.

seed: 20270105
plugins: []               # Python files with models and methods of your own

# Marie and Rosier give the models and the replications. The rest are our assumptions.
drift:
  models: [model1, model2, model3, model4]
  sizes: [100, 200]       # paths
  methods: [nw-loocv, nw-pco, nw-oracle, gp]
  replications: 100
  batch_size: 500         # the most replications of a cell in one job
  coverage: false         # whether to measure how often the bands hold the truth
  metrics: [ise]          # also sup-norm, squared-bias, variance, coverage, weighted-risk
  sweep: {}               # lists of values of the settings below, such as {noise: [0, 0.03]}
  relative_mcse: null     # such as 0.02: double the replications until each MISE is this precise
  max_replications: 10000
  steps: 50
  horizon: 5.0
  t0: 1.0                 # earlier observations are not used
  substeps: 1             # Euler steps between observations; 1 is the paper's scheme
  noise: 0.0              # standard deviation of measurement noise
  # Candidates are step x 1..count. A model with no step gets candidates scaled to its data.
  bandwidth_step: {model1: 0.02, model2: 0.02, model3: 0.01, model4: 0.01}
  bandwidth_count: 10
  loss_interval: null     # such as [0, 1]; null is the central 98% of each sample's states

# Brenner Miguel.
volatility:
  models: [exp-ou]
  sizes: [5000, 20000]    # returns
  methods: [mellin, mellin-literal, mellin-oracle, mellin-direct, likelihood, state-space]
  replications: 50
  batch_size: 125
  coverage: false
  metrics: [ise]
  sweep: {}
  relative_mcse: null
  max_replications: 10000
  dt: 0.01
  substeps: 10            # points a step over which V is integrated
  correlation: 0.0        # of the Brownian motions; any other value is left to be estimated
  zeros: 0.0              # prices are rounded until this share of the returns is zero
  chi: null               # penalty constant of the Mellin rules; null is each one's calibrated one
  noise: null             # such as {name: gamma, shape: 2}; null is that of squared returns
  dimension: 2
  loss_interval: null     # of log V; null is the whole line

plot:
  dpi: 150
  beam: 50                # single estimates drawn, at most 100
  section: 0.54           # where Figures 1 and 2 cut the density
  volatility_sizes: null  # the two sizes of Figure 2; null is the smallest and the largest

# `snakemake calibration`
calibration:
  models: [exp-ou, cir, exp-cir]
  sizes: [5000, 20000]
  replications: 40

# `snakemake theory`. Scenarios as in `compare`; the verdicts are drawn from these four names.
theory:
  - &paper
    name: theory-bound
    kind: volatility
    models: [exp-ou, cir, exp-cir]
    sizes: [5000]
    methods: [{name: mellin, cutoff: [0.5, 1.0, 1.5, 2.0]}]
    metrics: [squared-bias, variance]
    sweep: {dt: [0.001, 0.01, 0.1]}
    replications: 40
    substeps: 10
    correlation: 0.0
    zeros: 0.0
    chi: null
  - <<: *paper
    name: theory-rates
    sizes: [1250, 5000, 20000, 80000]
    methods:
      - mellin
      - mellin-literal
      - mellin-general-literal
      - {name: mellin-oracle, rule: [literal, general-literal]}
    metrics: []
    sweep: {dt: [balanced, 0.01]}
    replications: 20
    substeps: 4
  - <<: *paper
    name: theory-weighted
    models: [exp-ou, cir]
    methods: [{name: mellin, c: [0.9, 1.0, 1.3], cutoff: [1.0, 2.0]}]
    metrics: [weighted-risk, mellin-risks]
    sweep: {}
  - name: theory-kernel
    kind: drift
    models: [model1, model2, model3, model4]
    sizes: [25, 100, 400, 1600]
    methods:
      - {name: nw-loocv, bandwidth: [0.005, 0.01, 0.015, 0.025, 0.04, 0.06, 0.1]}
      - nw-pco
      - {name: nw-pco, overfit: theorem}
    metrics: [kernel-risks]
    replications: 30
    steps: 50
    horizon: 5.0
    t0: 1.0
    substeps: 1
    noise: 0.0
    bandwidth_step: {model1: 0.005, model2: 0.005, model3: 0.005, model4: 0.005}
    bandwidth_count: 20

# `snakemake compare`. Each scenario changes some keys of the drift or volatility section.
compare:
  - &euler
    name: euler
    kind: drift
    models: [model1, model2, model3, model4, kink, step, double-well, logistic, bump]
    sizes: [200]
    methods: [gp, nw-loocv, nw-pco, nw-oracle, pygam, scipy-spline]
    coverage: true
    metrics: [diffusion, feature-coverage]
    replications: 30
  - <<: *euler
    name: continuous
    substeps: 20
  - name: euler-untold    # the study's Euler samples, fitted as fit_drift does by default
    kind: drift
    sizes: [200]
    methods: [gp, {name: gp, scheme: continuous}]
  - name: noisy
    kind: drift
    sizes: [200]
    methods: [gp, nw-loocv, scipy-spline]
    coverage: true
    metrics: [diffusion]
    replications: 30
    substeps: 20
    noise: 0.03
  - <<: *euler
    name: slow-peers
    models: [model1, model3, double-well]
    methods: [gp, kernelsmooth]
    replications: 4
    metrics: [ise]
    coverage: false
    substeps: 20
  # On other seeds, SFI's presets "clean" and "auto" gave the same errors on these models.
  - <<: *euler
    name: continuous-sfi
    models: [model1, model2, model3, model4]
    methods:
      - gp
      - {name: sfi-field-oracle, min_degree: 1, max_degree: 9}
      - {name: sfi-field-oracle, min_degree: 7, max_degree: 7, pastis: true}
    replications: 12
    metrics: [ise]
    coverage: false
    substeps: 20
  - name: drift-rates
    kind: drift
    models: [model1, model3, step, double-well]
    sizes: [25, 100, 400, 1600]
    methods: [gp, nw-loocv, nw-pco, scipy-spline]
    replications: 12
    substeps: 20
    bandwidth_step: {}
  - &long-steps
    name: long-steps
    kind: drift
    models: [shallow-well, ou]
    sizes: [200]
    methods: [gp]
    replications: 40
    metrics: [coverage, diffusion, derived-coverage]
    steps: 40
    t0: 0
    substeps: 200
    sweep: {horizon: [20, 40, 80]}    # steps of 0.5, 1 and 2
  - <<: *long-steps
    name: long-steps-other
    models: [morse, gene-switch, saturating]
    horizon: 40
    sweep: {}
  - <<: *long-steps
    name: long-steps-peer
    models: [shallow-well, morse, gene-switch]
    methods: [gp, sfi-clean-oracle]
    replications: 6
    metrics: [ise]
    horizon: 40
    sweep: {}
  - &tracks
    name: wide-ranges
    kind: drift
    models: [geometric, square-root]
    sizes: [200]
    methods: [gp]
    replications: 60
    metrics: [coverage, diffusion]
    steps: 100
    horizon: 10
    t0: 0
    substeps: 40
  - <<: *tracks
    name: counts
    models: [counts]
    sizes: [40]
    steps: 500
    horizon: 5
  - <<: *tracks
    name: relative-noise
    models: [population]
    steps: 60
    horizon: 6
    relative_noise: 0.1
  - <<: *tracks
    name: three-points
    models: [ou]
    sizes: [4000]
    steps: 22
    horizon: 2.2
    t0: 2
    substeps: 10
    noise: 0.25
  - <<: *tracks
    name: exits
    models: [free]
    horizon: 2
    substeps: 2
    field_of_view: 1
    loss_interval: [-0.98, 0.98]
  # One path of dX = -X dt + dW, as it may be recorded. The fit is told nothing. (With one substep it
  # would be told that the data are Euler steps.)
  - &recorded
    name: long-noisy
    kind: drift
    models: [ou]
    sizes: [1]
    methods: [gp]
    replications: 60
    metrics: [coverage, diffusion, derived-coverage, components]
    steps: 2000
    horizon: 2000
    t0: 0
    substeps: 40
    noise: 0.4
  - {<<: *recorded, name: bursts, steps: 40800, horizon: 816, substeps: 2, noise: 0.1, burst_gap: 100}
  - {<<: *recorded, name: rounded, steps: 20000, horizon: 200, substeps: 2, noise: 0, resolution: 0.7}
  - {<<: *recorded, name: blurred, steps: 9000, horizon: 90, substeps: 2, noise: 0, frame_average: 30}
  - &walls
    name: walls
    kind: drift
    models: [box, square-box]
    sizes: [50]
    methods: [gp]
    replications: 20
    metrics: [coverage, diffusion, components, fixed-points]
    steps: 100
    horizon: 2
    t0: 0
    substeps: 2
    loss_interval: [-0.98, 0.98]
  - {<<: *walls, name: fields-exits, models: [free-plane], sizes: [200], field_of_view: 1}
  - name: held-out-drifts
    kind: drift
    models: [allee, washboard, predator-prey, duffing]
    sizes: [100]
    methods: [gp]
    replications: 16
    metrics: [coverage, diffusion]
    steps: 80
    horizon: 8
    t0: 0
    substeps: 20
    sweep: {noise: [0, 0.08]}
  # Components that the default finds by itself. The first model has none.
  - &components
    name: components
    kind: drift
    models: [stationary, mobile, pulses, jumping-well, forced, forced-well]
    sizes: [200]
    methods: [gp]
    replications: 20
    metrics: [coverage, diffusion, components, model-check]
    steps: 40
    horizon: 4
    t0: 0
    substeps: 10
    sweep: {noise: [0, 0.1]}
  - {<<: *components, name: offsets, models: [stationary, saturating], horizon: 8, centre_spread: 1}
  - {<<: *components, name: six-visits, models: [stationary], steps: 5, horizon: 5, substeps: 100, centre_spread: 1}
  - {<<: *components, name: season, models: [seasonal], methods: [{name: gp, season: 2}]}
  - <<: *components       # the check's power without components; an outer list is a grid
    name: check-components
    models: [mobile, pulses, forced, seasonal]
    methods: [{name: gp, components: [[]]}]
    metrics: [model-check]
    replications: 10
    sweep: {}
  - &check
    name: check-correct
    kind: drift
    models: [ou, shallow-well]
    sizes: [100]
    methods: [gp]
    replications: 40
    metrics: [coverage, diffusion, derived-coverage, model-check]
    steps: 80
    horizon: 8
    t0: 2
    substeps: 10
  - &fault
    <<: *check
    name: check-centres
    models: [ou]
    methods: [{name: gp, components: [[]]}]
    replications: 16
    metrics: [model-check]
    centre_spread: 1
  - {<<: *fault, name: check-trend, centre_spread: 0, trend: 2}
  - <<: *fault
    name: check-blur
    centre_spread: 0
    steps: 800
    substeps: 2
    frame_average: 10
  - {<<: *fault, name: check-tails, centre_spread: 0, models: [student-steps]}
  # Drift fields: 100 paths of 100 steps.
  - &fields
    name: fields
    kind: drift
    models:
      [rotating-trap, cubic-field, toggle-switch, three-wells, cellular-flow, neural-rates, vortex]
    sizes: [100]
    methods: [gp]
    replications: 16
    coverage: true
    steps: 100
    horizon: 10.0
    t0: 0.0
    substeps: 20
  # On other seeds, SFI's best degree for each of these models was between 5 and 7.
  - <<: *fields
    name: fields-peers
    models: [toggle-switch, three-wells, neural-rates, vortex]
    methods: [gp, nw-loocv, {name: sfi-field-oracle, min_degree: 5, max_degree: 7}]
    replications: 4
    coverage: false
  # SFI is given the true degree. An offset moves the origin away from the field's centre.
  - <<: *fields
    name: fields-polynomial
    models: [cubic-field]
    methods:
      - gp
      - {name: sfi-field-oracle, min_degree: 3, max_degree: 3}
      - {name: sfi-field-oracle, min_degree: 3, max_degree: 3, pastis: true, offset: [0, 2]}
    replications: 5
    coverage: false
  - <<: *fields
    name: fields-long-steps
    models: [cubic-field, toggle-switch, three-wells]
    replications: 10
    horizon: 50.0
    substeps: 100
  - <<: *fields
    name: fields-noisy
    metrics: [diffusion]
    models: [cubic-field, three-wells]
    replications: 10
    noise: 0.1
  - <<: *fields
    name: fields-3d
    models: [thomas]
    replications: 5
    horizon: 20.0
  # 20 samples a period.
  - <<: *fields
    name: second-order
    models: [oscillator]
    sizes: [300]
    metrics: [ise, oscillator]
    horizon: 31.416
    substeps: 60
  - <<: *fields
    name: second-order-nonlinear
    models: [van-der-pol]
    replications: 10
  - &volatility
    name: independent
    kind: volatility
    models:
      [exp-ou, cir, exp-cir, two-regime, two-factor, three-regime, inverse-gamma, skewed, cyclic]
    sizes: [1250, 5000, 20000]
    methods:
      [state-space, likelihood, mellin, mellin-literal, mellin-general, mellin-oracle, mellin-direct]
    replications: 20
    coverage: true
  - &market
    <<: *volatility
    name: correlated
    models: [exp-ou, cir, exp-cir, two-regime, inverse-gamma, skewed, cyclic]
    sizes: [5000]
    methods: [state-space, likelihood, mellin]
    correlation: 0.8
  - <<: *market
    name: zeros-5
    correlation: 0.0
    zeros: 0.05
  - <<: *market
    name: zeros-25
    correlation: 0.0
    zeros: 0.25
  - &markets
    name: markets
    kind: volatility
    models: [log-normal, leverage, student-t, jumps, heston, long-memory, stale, sharp-regimes]
    sizes: [1250, 5000]
    methods: [state-space, likelihood, arch]
    replications: 20
    coverage: true
    metrics: [law, path]
  - <<: *markets
    name: fat-tails
    models: [student-t]
    sizes: [10000]
  - <<: *markets
    name: held-out
    models: [logistic-t, bursts, cascade, bounded]
