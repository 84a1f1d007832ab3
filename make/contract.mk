.PHONY: contract-stock

# `make test` holds the default engine to the contract. This holds the other to the same cases.
contract-stock: install
	pytest -n 2 --engine=stock tests/contract

drills: contract-stock
