"""The stage that gives kernels, networks and components their places in memory."""
