# Each target installs what it needs on Debian or Ubuntu; see tools/setup.sh.

QMSORT_OPENMPI5 ?= $(CURDIR)/target/openmpi5
export QMSORT_OPENMPI5
export QMSORT_PYTHON ?= $(CURDIR)/target/venv/bin/python
PREFIX ?= $(HOME)/.local
PROGRAMS = qmsort qmgen qmverify qmcount
# Empty for a build without the HDF5 library.
FEATURES ?= hdf5
BUILD = --locked --features "$(FEATURES)"

.PHONY: build install demo demo-faults test test-filesystems lint bench bench-shared bench-full peers

build:
	tools/setup.sh build
	cargo build --release $(BUILD)

# The programs, their manual pages, and completions for bash, zsh and fish.
install: build
	set -e; for name in $(PROGRAMS); do \
	    install -D target/release/$$name "$(PREFIX)/bin/$$name"; \
	    for page in man:man/man1/$$name.1 bash:bash-completion/completions/$$name \
	            zsh:zsh/site-functions/_$$name fish:fish/vendor_completions.d/$$name.fish; do \
	        target/release/$$name --generate $${page%%:*} > target/page; \
	        install -D -m 644 target/page "$(PREFIX)/share/$${page#*:}"; \
	    done; \
	done

demo: build
	tools/demo.sh

demo-faults: build
	tools/setup.sh ulfm
	tools/demo.sh "$(QMSORT_OPENMPI5)"

# MPICH needs a build of its own, and a folder of its own: a changed MPICC rebuilds nothing.
# It sorts little, so optimising it would cost more time than it saves.
test:
	tools/setup.sh test
	MPICC=mpicc.mpich CARGO_PROFILE_DEV_OPT_LEVEL=0 cargo build --locked --target-dir target/mpich --bin qmsort
	QMSORT_MPICH="$(CURDIR)/target/mpich/debug/qmsort" cargo test $(BUILD) --no-fail-fast

# The rig needs root. Only GlusterFS has a volume that a test can fill, and a client that is missed at once.
test-filesystems:
	tools/setup.sh filesystems
	$(call test_on,gluster)
	$(call test_on,ceph) --skip outages::
	$(call test_on,nfs) --skip outages:: --skip takeover $(NFS_SKIPS)

# NFS runs on an emulated processor, where each of these tests takes minutes.
NFS_SKIPS ?= --skip at_the_same_size --skip killed_at_random --skip every_mode

test_on = cargo test $(BUILD) --test filesystems \
	--config 'target."cfg(unix)".runner = "$(AS_ROOT) tests/filesystems/rig.sh $(1) 4"' -- --ignored
AS_ROOT = $(if $(filter 0,$(shell id -u)),env,sudo --preserve-env)

lint:
	tools/setup.sh lint
	cargo fmt --check
	cargo clippy $(BUILD) --all-targets -- -D warnings
	cargo clippy --locked --no-default-features -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc $(BUILD) --no-deps --lib --document-private-items
	git ls-files -z '*.sh' '*.sbatch' .ci/run | xargs -0 shellcheck
	target/venv/bin/ruff check .
	target/venv/bin/ruff format --check .
	target/venv/bin/mypy --strict bench

peers: build
	tools/setup.sh bench
	bench/setup.sh

bench: peers
	target/venv/bin/python bench/run.py headline
	target/venv/bin/python bench/run.py records --slow-repeats 0

# The rig needs root. What root leaves is handed back, so that the other suites can replace it.
bench-shared: peers
	tools/setup.sh filesystems
	$(AS_ROOT) target/venv/bin/python -B bench/run.py shared; status=$$?; \
	    $(AS_ROOT) chown -R --reference=target target/bench; exit $$status

bench-full: peers
	cargo build --release $(BUILD) --example sort_file
	target/venv/bin/python bench/run.py records stage tables latency threads layouts kernels defaults small wide large \
	    restart progress qmcount verify
	$(MAKE) bench-shared
