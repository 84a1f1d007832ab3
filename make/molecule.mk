SCENARIOS := $(patsubst molecule/%/molecule.yml,%,$(wildcard molecule/*/molecule.yml))

.PHONY: molecule ansible-lint $(SCENARIOS:%=molecule-%)

test: molecule
lint: ansible-lint

molecule: $(SCENARIOS:%=molecule-%)

$(SCENARIOS:%=molecule-%): molecule-%: install
	molecule test --scenario-name $*

ansible-lint: install
	ANSIBLE_COLLECTIONS_PATH=runtime/rolecall/collections \
		ansible-lint --offline roles playbooks molecule
