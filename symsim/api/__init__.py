"""`Model` and `Simulator`, which join all the other packages."""
