# Every default output in seconds, from too few replications to quote.
drift:
  sizes: [40]
  replications: 3
volatility:
  sizes: [1000, 2000]
  replications: 3
plot:
  dpi: 70
calibration:
  models: [exp-ou]
  sizes: [2000]
  replications: 3
compare:
  - name: continuous
    kind: drift
    models: [model3]
    methods: [gp, nw-loocv, pygam, scipy-spline]
    coverage: true
    substeps: 10
  - name: independent
    kind: volatility
    methods: [state-space, likelihood, mellin-oracle]
    coverage: true
theory:
  - name: theory-bound
    kind: volatility
    models: [exp-ou]
    sizes: [1000]
    methods: [{name: mellin, cutoff: [0.5, 1.5]}]
    metrics: [squared-bias, variance]
  - name: theory-rates
    kind: volatility
    models: [exp-ou]
    methods: [mellin-general-literal, {name: mellin-oracle, rule: general-literal}]
  - name: theory-weighted
    kind: volatility
    models: [exp-ou]
    sizes: [1000]
    methods: [{name: mellin, c: [1.0, 1.3], cutoff: 1.0}]
    metrics: [weighted-risk, mellin-risks]
  - name: theory-kernel
    kind: drift
    models: [model1]
    sizes: [25, 100]
    methods: [{name: nw-loocv, bandwidth: [0.02, 0.06]}, nw-pco]
    metrics: [kernel-risks]
