# Targets for working on knnlab itself; `knnlab new` leaves this file out.
.PHONY: faults layers

faults: install
	KNNLAB_LONG_FAULTS=1 .venv/bin/pytest tests/faults --numprocesses auto --dist load

lint: layers

layers: install
	.venv/bin/lint-imports
