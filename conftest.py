"""Set-up for the tests and for the examples in docstrings."""

import os

import numpy as np
import pytest
import sympy as sp

import symsim as ss

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def _names_for_examples(doctest_namespace):
    doctest_namespace.update(np=np, sp=sp, ss=ss, blocks=ss.blocks)
