"""The error of a question that has no answer."""

from symsim.errors import SymsimError, users_line


class AnalysisError(SymsimError, ValueError):
    """A question about a model has no answer, or none was found.

    Attributes
    ----------
    result
        The best that a search had found when it gave up, or None.
    """

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


class NoDerivativeError(AnalysisError):
    """The equations give no derivative here. A search can go on with differences."""


def no_answer(what: str, mend: str, result: object = None) -> AnalysisError:
    return AnalysisError(f"{what} ({users_line()}). {mend}", result)


def no_derivative(what: str, mend: str) -> NoDerivativeError:
    return NoDerivativeError(f"{what} ({users_line()}). {mend}")


def too_large(what: str, mend: str) -> AnalysisError:
    return no_answer(f"{what} is too large to compute symbolically", mend)
