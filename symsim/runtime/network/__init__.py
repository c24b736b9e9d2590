"""Networks. A medium is a module with `start`, `offer` and `expire`, each for a station's number.

`start` is given the hub. `offer` says that a frame has joined a station's queue, and `expire`
that the station's timer has run out. `frames` has what they all work with.
"""
