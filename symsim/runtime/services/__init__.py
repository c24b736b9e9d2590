"""What the engine does for each request of a task: ``serve_give`` answers the request ``_GIVE``.

A service finds its arguments in the world's `reference`, `value` and `extra`, and leaves its answer
in `result`. For a request that is yielded, the answer says whether the task goes straight on.
Each module is compiled only when a task needs one of its services.
"""
