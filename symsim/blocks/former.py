"""Library blocks as release 0.1.0 defined them, where that has changed since.

Its runs and stores know their model only by a digest of all its equations. So when the ports or
equations of a block change, its former class goes here, for working out that digest and no more.
"""

from symsim.model.block import Block

FORMER: dict[str, type[Block]] = {}
