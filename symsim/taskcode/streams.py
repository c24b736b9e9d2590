"""``rt.random`` and ``ctx.random``. `methods` explains the templates."""

# mypy: disable-error-code="empty-body"

from typing import Any

from symsim.taskcode.methods import stands_for


def _draw(name: str, *parameters: str) -> str:
    """Numbers only: with an array, all its elements would share one draw."""
    return f"draws.{name}({', '.join(['rt', *(f'float({each})' for each in parameters)])})"


class Random:
    """The random numbers of one task or component, under the names of numpy's `Generator`.

    They depend on the run's seed and the task's name alone. Parameters are numbers. Each method
    returns one number, or with `size` an array of so many.
    """

    @stands_for(_draw("random"))
    def random(self, size: int | None = None) -> Any:
        """Uniform between 0 and 1."""

    @stands_for(_draw("uniform", "Low", "High"))
    def uniform(self, low: float = 0.0, high: float = 1.0, size: int | None = None) -> Any:
        """Uniform between `low` and `high`."""

    @stands_for(_draw("integers", "Low", "High"), high="math.inf")
    def integers(self, low: int, high: int | None = None, size: int | None = None) -> Any:
        """A whole number from `low` to `high` - 1, or with no `high` from 0 to `low` - 1."""

    @stands_for(_draw("standard_normal"))
    def standard_normal(self, size: int | None = None) -> Any:
        """Normal, with mean 0 and standard deviation 1."""

    @stands_for(_draw("normal", "Loc", "Scale"))
    def normal(self, loc: float = 0.0, scale: float = 1.0, size: int | None = None) -> Any:
        """Normal, with mean `loc` and standard deviation `scale`."""

    @stands_for(_draw("lognormal", "Mean", "Sigma"))
    def lognormal(self, mean: float = 0.0, sigma: float = 1.0, size: int | None = None) -> Any:
        """A number whose logarithm is normal, with this mean and standard deviation."""

    @stands_for(_draw("exponential", "Scale"))
    def exponential(self, scale: float = 1.0, size: int | None = None) -> Any:
        """Exponential, with mean `scale`."""

    @stands_for(_draw("weibull", "A"))
    def weibull(self, a: float, size: int | None = None) -> Any:
        """Weibull, with shape `a` and scale 1."""

    @stands_for(_draw("pareto", "A"))
    def pareto(self, a: float, size: int | None = None) -> Any:
        """Pareto of the second kind (Lomax), with shape `a`."""

    @stands_for(_draw("triangular", "Left", "Mode", "Right"))
    def triangular(self, left: float, mode: float, right: float, size: int | None = None) -> Any:
        """Triangular between `left` and `right`, with its peak at `mode`."""

    @stands_for(_draw("gamma", "Shape", "Scale"))
    def gamma(self, shape: float, scale: float = 1.0, size: int | None = None) -> Any:
        """Gamma, with mean `shape` times `scale`."""

    @stands_for(_draw("beta", "A", "B"))
    def beta(self, a: float, b: float, size: int | None = None) -> Any:
        """Beta, between 0 and 1, with mean a / (a + b)."""

    @stands_for(_draw("geometric", "P"))
    def geometric(self, p: float, size: int | None = None) -> Any:
        """The number of trials up to the first success, each with probability `p`."""

    @stands_for(_draw("binomial", "N", "P"))
    def binomial(self, n: int, p: float, size: int | None = None) -> Any:
        """The number of successes in `n` trials, each with probability `p`."""

    @stands_for(_draw("poisson", "Lam"))
    def poisson(self, lam: float = 1.0, size: int | None = None) -> Any:
        """Poisson, with mean `lam`."""

    @stands_for("A[draws.integers(rt, len(A), math.inf)]")
    def choice(self, a: Any, size: int | None = None) -> Any:
        """One of the items of an array or a tuple, each as likely as another."""
