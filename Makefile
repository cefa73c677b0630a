SHELL := bash
PYTHON ?= python3
BENCH_ENV := .venv-benchmark
TEST_ENV := .venv
OLDEST_ENV := .venv-oldest
PEER_ENV := .venv-peers
# These pin versions that clash with the other peers'. benchmarks/peers.txt lists what they import.
PINNING_PEERS := ns-gym==1.0.12 statisticalrl-environments==2.2507 statisticalrl-learners==2.2507
# These need no extra.
CORE_TESTS := release/test_pins.py ns_agents/test_running.py \
	$(foreach name,analysis average_reward env_clock episodic_values mdp trace_loading vector,ns_envs/test_$(name).py)
# Of pip's output, this keeps a short line for each package and stage. Errors still show.
PROGRESS := grep --line-buffered -oE '^(Collecting|Processing) [^ <>=!~]+|^(Installing collected packages|Successfully installed)'

.PHONY: benchmark test lint test-newest test-oldest docs speed

# The second part is not in the quick suite, which any agent must be able to play: in one episode, none can learn.
benchmark: $(BENCH_ENV)/installed
	@printf '%s\n' "" "Part 1 of 2: agents on three drifting tasks. Compiling, and training PPO, take a few minutes." \
		"'Relative' is regret on a scale where 0 is the oracle, which plays the best policy of each moment," \
		"and 1 is random play. 'Told' is what an agent is given about the task." ""
	$(BENCH_ENV)/bin/ns-bench run quick --no-report $(ARGS)
	@printf '%s\n' "" "Part 2 of 2: ground that turns slippery within an episode. The oracle trusts the present, and RATS" \
		"plans for the worst change. 'CVaR 5%' is the mean of the worst 5% of returns: higher is better." ""
	$(BENCH_ENV)/bin/ns-bench run --envs Bridge Crossing --agents rats oracle random $(ARGS)

test:
	@$(MAKE) --no-print-directory --jobs 3 lint test-newest test-oldest docs

lint: $(TEST_ENV)/installed
	$(TEST_ENV)/bin/ruff check .
	$(TEST_ENV)/bin/ruff format --check .
	$(TEST_ENV)/bin/mypy

test-newest: $(TEST_ENV)/installed
	$(TEST_ENV)/bin/pytest -q -n auto --dist loadfile

# It runs from another folder, so that only the installed wheel can be imported.
test-oldest: $(OLDEST_ENV)/installed
	@echo "Building the wheel and installing it in $(OLDEST_ENV), with no extra and the oldest versions."
	$(OLDEST_ENV)/bin/pip install --quiet --constraint constraints-oldest.txt .
	cd $(OLDEST_ENV) && PYTHONPATH= bin/pytest -q -p no:cacheprovider -o pythonpath= $(addprefix ../tests/,$(CORE_TESTS))

docs: $(TEST_ENV)/installed
	NO_MKDOCS_2_WARNING=1 $(TEST_ENV)/bin/mkdocs build
	@echo "To read the manual, run '$(PYTHON) -m http.server --bind 127.0.0.1 --directory site' and open the address that it prints."

speed: $(TEST_ENV)/installed $(PEER_ENV)/installed
	$(TEST_ENV)/bin/python benchmarks/speed.py --peers $(PEER_ENV)/bin/python $(ARGS)

$(BENCH_ENV)/installed: EXTRAS := sb3,bench
$(TEST_ENV)/installed: EXTRAS := dev
$(BENCH_ENV)/installed $(TEST_ENV)/installed: pyproject.toml constraints.txt
	@echo "Installing ns-envs[$(EXTRAS)] in $(@D). The first time, this downloads PyTorch and takes some minutes."
	@$(PYTHON) -m venv $(@D)
	@set -o pipefail; $(@D)/bin/pip install --constraint constraints.txt --editable ".[$(EXTRAS)]" | $(PROGRESS)
	@touch $@

$(OLDEST_ENV)/installed: constraints.txt constraints-oldest.txt
	@echo "Installing the test tools in $(@D)."
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt hypothesis pytest
	touch $@

$(PEER_ENV)/installed: benchmarks/peers.txt
	@echo "Installing the libraries to compare with in $(@D). This takes some minutes."
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement benchmarks/peers.txt
	$(@D)/bin/pip install --quiet --no-deps $(PINNING_PEERS)
	touch $@
