"""Display names of the built-in models, methods and metrics. Others use their config names."""

from driftvol.study.design.job import Variant, format_label

# A title, and the equation in the TeX that both LaTeX and matplotlib accept.
MODELS = {
    "model1": ("Model 1", r"dX = -X\,dt + 0.1\,dW"),
    "model2": ("Model 2", r"dX = -X\,dt + 0.1\sqrt{1 + X^2}\,dW"),
    "model3": ("Model 3", r"dX = -(X + \sin 4X)\,dt + 0.1\,dW"),
    "model4": ("Model 4", r"dX = -(X + \sin 4X)\,dt + 0.1(2 + \cos X)\,dW"),
    "kink": ("Kink", r"dX = (0.3 - 0.3X - 1.5\max(X - 0.6, 0))\,dt + 0.2\,dW"),
    "step": ("Step", r"dX = -(0.2X + 0.4\tanh(15X - 7.5))\,dt + 0.25\,dW"),
    "double-well": ("Double well", r"dX = (X - X^3)\,dt + 0.6\,dW"),
    "logistic": ("Logistic", r"dX = 1.2X(1 - X/3)\,dt + 0.2X\,dW"),
    "bump": ("Bump", r"dX = (\exp(-8(X - 1)^2) - 0.7X)\,dt + (0.3 + 0.1\sin X)\,dW"),
    "ou": ("Ornstein-Uhlenbeck", r"dX = -X\,dt + dW"),
    "shallow-well": ("Shallow double well", r"dX = (X - X^3)\,dt + 0.7\,dW"),
    "saturating": ("Saturating", r"dX = -2\tanh 2X\,dt + (0.9 + 0.2\sin X)\,dW"),
    "geometric": ("Geometric growth", r"dX = 0.5X\,dt + 0.2X\,dW"),
    "square-root": ("Square root", r"dX = (1 - X)\,dt + \sqrt{X}\,dW"),
    "population": ("Population", r"dX = X(1 - X/100)\,dt + 0.3X\,dW"),
    "free": ("Free diffusion", r"dX = dW"),
    "counts": ("Immigration and death", ""),
    "student-steps": ("Student-t steps", ""),
    "morse": ("Morse", r"dX = (\exp(-2X) - \exp(-X) - 0.3X)\,dt + 0.6\,dW"),
    "gene-switch": ("Gene switch", ""),
    "box": ("Between walls", ""),
    "allee": ("Allee effect", ""),
    "washboard": ("Washboard", r"dX = (0.4 - \sin 3X - 0.3X)\,dt + 0.7\,dW"),
    "free-plane": ("Free, in a plane", ""),
    "square-box": ("In a square box", ""),
    "predator-prey": ("Predator and prey", ""),
    "duffing": ("Duffing, dry friction", ""),
    "rotating-trap": ("Rotating trap", ""),
    "cubic-field": ("Cubic field", r"b = (x - x^3 - y,\ x - y)"),
    "cellular-flow": ("Cellular flow", ""),
    "toggle-switch": ("Toggle switch", r"b = (3/(1 + y^4) - x,\ 3/(1 + x^4) - y)"),
    "three-wells": ("Three wells", ""),
    "neural-rates": ("Neural rates", r"b = \tanh Wx - x"),
    "vortex": ("Vortex", ""),
    "thomas": ("Thomas, 3 dimensions", ""),
    "oscillator": ("Damped oscillator", r"dV = -(X + 0.5V)\,dt + dW"),
    "van-der-pol": ("Van der Pol", r"dV = ((1 - X^2)V - X)\,dt + dW"),
    "exp-ou": ("Exponential OU", r"V = \exp X,\ dX = AX\,dt + B\,dW"),
    "cir": ("CIR", r"dV = (\rho - V)\,dt + \sqrt{2V}\,dW"),
    "exp-cir": ("Exponential CIR", r"V = \exp X,\ dX = (\rho - X)\,dt + \sqrt{2X}\,dW"),
    "log-normal": ("Log-normal", ""),
    "leverage": ("Leverage", ""),
    "student-t": ("Student-t shocks", ""),
    "jumps": ("Jumps", ""),
    "stale": ("Stale prices", ""),
    "long-memory": ("Long memory", ""),
    "heston": ("Heston", ""),
    "sharp-regimes": ("Sharp regimes", ""),
    "logistic-t": ("Logistic law, Student-t", ""),
    "bursts": ("Bursts", ""),
    "cascade": ("Cascade", ""),
    "bounded": ("Bounded law", ""),
    "two-regime": ("Two regimes", ""),
    "three-regime": ("Three regimes", ""),
    "two-factor": ("Two factors", ""),
    "inverse-gamma": ("Inverse gamma", r"V = 1/X,\ dX = 4(2 - X)\,dt + \sqrt{8X}\,dW"),
    "skewed": ("Skewed", ""),
    "cyclic": ("Cyclic", ""),
}
METHODS = {
    "gp": "Gaussian process",
    "nw-loocv": "NW, LOO-CV",
    "nw-pco": "NW, PCO",
    "nw-oracle": "NW, oracle",
    "pygam": "pyGAM",
    "scipy-spline": "SciPy spline",
    "sfi-oracle": "SFI, oracle",
    "sfi-clean-oracle": "SFI clean, oracle",
    "state-space": "State space",
    "arch": "arch GJR-t",
    "sfi-field-oracle": "SFI clean, oracle",
    "likelihood": "Penalised likelihood",
    "likelihood-single": "Likelihood, no pooling",
    "mellin": "Mellin",
    "mellin-literal": "Mellin, (2.3) as printed",
    "mellin-general": "Mellin, (4.7), fine grid",
    "mellin-general-literal": "Mellin, (4.7) as printed",
    "mellin-oracle": "Mellin, oracle",
    "mellin-direct": "Mellin, V observed",
}
# The methods of driftvol, as opposed to the papers' and the peers', the default first.
OWN_METHODS = {"drift": ["gp"], "volatility": ["state-space", "likelihood"]}
METRICS = {"loss": "MISE", "sup_norm": "Sup-norm"}
SIZE_SYMBOLS = {"drift": "N", "volatility": "n"}


def format_model(model: Variant, sweep: dict[str, object]) -> str:
    """Format a model's title with its parameters and the swept settings."""
    title = MODELS[model.name][0] if model.name in MODELS else model.name
    return format_label(format_label(title, model.parameters), sweep)


def get_equation(model: Variant) -> str:
    """Get a model's equation in TeX, or "" if it has none."""
    return MODELS[model.name][1] if model.name in MODELS else ""


def format_method(method: Variant, settings: dict[str, object], omitted: str = "") -> str:
    """Format a method's title with its parameters but `omitted`, given its study's `settings`."""
    title = METHODS.get(method.name, method.name)
    if title.startswith("NW, ") and isinstance(method.parameters.get("bandwidth"), int | float):
        title = "NW"  # nothing is selected
    # Users' data are not Euler steps, so this is not the fit that they get by default.
    is_euler = settings.get("substeps") == 1 and "scheme" not in method.parameters
    if method.name == "gp" and is_euler:
        title += " (Euler)"
    parameters = {name: value for name, value in method.parameters.items() if name != omitted}
    return format_label(title, parameters)


def format_metric(column: str) -> str:
    """Format the title of the mean of a per-replication `column`."""
    return METRICS.get(column, column[:1].upper() + column[1:].replace("_", " "))
