# Targets for working on knnlab itself; `knnlab new` leaves this file out.
.PHONY: slow faults layers

slow: install
	.venv/bin/pytest -m slow --numprocesses auto

faults: install
	.venv/bin/pytest --long tests/faults tests/e2e/test_outages.py --numprocesses auto --dist load

lint: layers

layers: install
	.venv/bin/lint-imports
