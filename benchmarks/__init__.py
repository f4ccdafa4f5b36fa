"""Time and peak memory of bayesdecode beside its peers: python -m benchmarks [SECTION ...]"""
