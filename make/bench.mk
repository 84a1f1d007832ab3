.PHONY: ansible-2.19 bench

# The engines' tests put this folder on PYTHONPATH, ahead of the locked ansible-core.
ansible-2.19: $(VENV)/ansible-2.19/installed

$(VENV)/ansible-2.19/installed: make/bench.mk | install
	uv pip install --quiet --python $(VENV) --target $(@D) --no-deps --compile-bytecode \
		ansible-core==2.19.15
	touch $@

pytest drills: ansible-2.19

bench: install
	PYTHONPATH=tests python benchmarks/speed.py
