.PHONY: mysql-drills

# The same scenario as in `make test`, with molecule/mysql/test_drills.py as its checks.
mysql-drills: install
	MYSQL_CHECKS=drills molecule test --scenario-name mysql

drills: mysql-drills
