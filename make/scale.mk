.PHONY: bench-scale bench-shards bench-soak

bench-scale bench-shards bench-soak: bench-%: install
	PYTHONPATH=tests python benchmarks/$*.py
