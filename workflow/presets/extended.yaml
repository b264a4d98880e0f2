# All three of Brenner Miguel's models, and more sizes for both studies.
drift:
  sizes: [50, 100, 200, 400]
volatility:
  models: [exp-ou, cir, exp-cir]
  sizes: [1250, 5000, 20000, 80000]
plot:
  volatility_sizes: [5000, 20000]
