"""Other people's benchmarks as packs, on the public API alone. They run on their makers' own packages."""
