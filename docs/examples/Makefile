# Sorts NAME.bin into NAME.sorted. After a kill, the same make command resumes.
#
#     make keys.sorted
#     make keys.sorted LAUNCHER='mpirun -n 4'
#
# The target appears whole or not at all, so make never takes half a sort for a finished one.

LAUNCHER ?=
OPTIONS ?= -t u64

%.sorted: %.bin
	$(LAUNCHER) qmsort $(OPTIONS) --report $*.json $< $@
