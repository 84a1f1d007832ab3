SCENARIOS := $(patsubst molecule/%/molecule.yml,%,$(sort $(wildcard molecule/*/molecule.yml)))

.PHONY: molecule ansible-lint $(SCENARIOS:%=molecule-%)

test: molecule
lint: ansible-lint

# They mostly wait, each on a control plane of its own.
molecule: install
	$(MAKE) --jobs=2 --output-sync $(SCENARIOS:%=molecule-%)

$(SCENARIOS:%=molecule-%): molecule-%: install
	molecule test --scenario-name $*

ansible-lint: install
	ANSIBLE_COLLECTIONS_PATH=runtime/rolecall/collections \
		ansible-lint --offline roles playbooks molecule
