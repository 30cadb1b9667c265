# `make` builds target/dist. README.md describes the other targets.

CARGO ?= cargo
GCC ?= 12
BUILD := build
BUILT := target/release
DIST := target/dist

# A compiler that the user names replaces the toolchains that would be downloaded.
ifeq ($(origin CC)$(origin FC),defaultdefault)
TOOLCHAIN := $(GCC)
RELEASES := 12 13 14 15 16
# GCC 17 is Debian's snapshot, which moves and has no testsuite. So only "make test GCC=17" adds it.
TEST_TOOLCHAINS := $(sort $(RELEASES) $(GCC))
# The ignored tests are those that need the downloads.
TEST_NEEDS = target/rocr/lib target/rocr-5.2/lib $(call sources,$(RELEASES))
TEST_FLAGS := --include-ignored
else
TOOLCHAIN := own
TEST_TOOLCHAINS := own
endif
# The tests in a module with_TOOL need that tool.
LACKING := $(foreach tool,cmake ld.gold ld.lld mold mpirun python3 valgrind,$(if $(shell command -v $(tool)),,$(tool)))
TEST_FLAGS += $(patsubst %,--skip with_%::,$(LACKING:ld.%=%))
named = $(if $(filter default,$(origin $(1))),,$($(1)))
ready = $(patsubst %,target/toolchains/%/targets,$(1))
sources = $(patsubst %,target/sources/%/version,$(1)) target/sources/cuda/include/cuda.h
option = $(if $($(2)),--$(1) '$(value $(2))')

# The old file is unlinked, not overwritten, since a running program may have it mapped.
put = cmp -s $(BUILT)/$(1) $(DIST)/$(2) || install -D $(BUILT)/$(1) $(DIST)/$(2)

.PHONY: dist demo test lint toolchain hardware-bundle bindings clean FORCE

dist:
	$(CARGO) $(BUILD) --release --locked --target-dir target --workspace --exclude gompx-testsuite --exclude gompx-conformance \
	    --exclude gompx-bench
	@$(call put,gompx,bin/gompx)
	@$(call put,libgompx_nvptx.so,lib/gompx/libgomp-plugin-nvptx.so.1)
	@$(call put,libgompx_gcn.so,lib/gompx/libgomp-plugin-gcn.so.1)
	@$(call put,libgompx_companion.so,lib/gompx/libgompx.so.1)
	@ln -sf libgompx.so.1 $(DIST)/lib/gompx/libgompx.so
	@install -CD -m644 -t $(DIST)/include capi-headers/include/gompx.h capi-headers/include/gompx.f90
	@$(call put,libgompx_sim_cuda.so,lib/gompx/sim/libcuda.so.1)
	@$(call put,libgompx_sim_hsa.so,lib/gompx/sim/libhsa-runtime64.so.1)
	@$(call put,libgompx_check.so,lib/gompx/sim/libgompx-check.so)
	@$(call put,libgompx_sim_kfd.so,lib/gompx/sim/libgompx-kfd.so)

.PHONY: install uninstall deb tarball
# Root seldom has Rust, so under sudo this takes what "make" has built.
install: $(if $(SUDO_USER),,dist)
	@packaging/install $(DIST)

uninstall:
	@packaging/uninstall

deb: dist
	@CARGO='$(CARGO)' packaging/deb $(DIST) target/packages

# zig links for a glibc as old as that of the clusters, whatever this machine has.
OLD_GLIBC := 2.28
TRIPLE = $(shell uname -m)-unknown-linux-gnu
tarball:
	@$(CARGO) zigbuild --help >/dev/null 2>&1 || { echo "This needs cargo-zigbuild: pip install cargo-zigbuild ziglang" >&2; exit 1; }
	@$(MAKE) --no-print-directory dist BUILD='zigbuild --target $(TRIPLE).$(OLD_GLIBC)' BUILT=target/$(TRIPLE)/release DIST=target/$(TRIPLE)/dist
	@CARGO='$(CARGO)' packaging/tarball target/$(TRIPLE)/dist target/packages $(OLD_GLIBC)

demo: dist toolchain
	@testsuite/demo $(TOOLCHAIN)

test: dist $(call ready,$(TEST_TOOLCHAINS)) $(TEST_NEEDS)
	GOMPX_TEST_TOOLCHAINS='$(TEST_TOOLCHAINS)' $(CARGO) test --locked --workspace --no-fail-fast -- $(TEST_FLAGS)
	$(CARGO) test --locked -p gompx-common --features model --lib model::
	@$(if $(strip $(LACKING)),echo 'Some tests were left out for lack of: $(strip $(LACKING))')

.PHONY: test-aarch64
test-aarch64: $(call ready,aarch64)
	@CARGO='$(CARGO)' testsuite/aarch64

.PHONY: conformance
conformance: dist toolchain
	@$(MAKE) -s $(call sources,$(shell target/toolchains/$(TOOLCHAIN)/bin/gcc -dumpversion | cut -d. -f1))
	@$(CARGO) run --quiet --locked -p gompx-conformance -- $(if $(CHECK),check,run) --gcc $(TOOLCHAIN) $(call option,sim,SIM) \
	    $(call option,sim-runtime,RUNTIME) $(call option,isa,ISA) $(call option,filter,FILTER) $(call option,sample,SAMPLE) $(ARGS)

# The newest GCC unless one is named, since the older ones cannot build every case.
BENCH_TOOLCHAIN := $(if $(filter file,$(origin GCC)),$(TOOLCHAIN:$(GCC)=16),$(TOOLCHAIN))
.PHONY: bench
bench: dist $(call ready,$(BENCH_TOOLCHAIN))
	@CARGO='$(CARGO)' testsuite/bench/run $(BENCH_TOOLCHAIN) '$(or $(VENDOR),nvidia)' '$(ISA)' '$(PARTS)'

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked -p gompx-common --features model --all-targets -- -D warnings -A clippy::large_enum_variant
	git grep -lE '^#(!/usr/bin/env bash|!/bin/sh| shellcheck shell=)' | xargs shellcheck --external-sources

toolchain: $(call ready,$(TOOLCHAIN))

target/toolchains/own/targets: FORCE
	@testsuite/toolchain/adopt $(@D) '$(or $(call named,CC),$(subst gfortran,gcc,$(FC)))' '$(call named,CXX)' '$(call named,FC)'

target/toolchains/aarch64/targets:
	@testsuite/toolchain/emulated $(@D)

target/toolchains/%/targets:
	@testsuite/toolchain/install $* $(@D)

target/sources/%/version:
	@testsuite/toolchain/sources $* $(@D)

target/sources/cuda/include/cuda.h:
	@testsuite/toolchain/cuda-headers target/sources/cuda

.PHONY: rocr
rocr: target/rocr$(ROCR:%=-%)/lib

target/rocr/lib:
	@testsuite/toolchain/rocr 6.4 $(@D)

target/rocr-%/lib:
	@testsuite/toolchain/rocr $* $(@D)

hardware-bundle: dist $(call ready,12 16) $(call sources,16)
	@$(CARGO) build --quiet --locked --target-dir target -p gompx-conformance
	@testsuite/bundle/build '$(or $(VENDOR),nvidia)' '$(ISA)'

bindings:
	capi-headers/regenerate

# The toolchains stay, since they take long to download.
clean:
	rm -rf $(DIST) target/debug $(BUILT) target/programs target/hardware-bundle* target/packages target/$(TRIPLE)
