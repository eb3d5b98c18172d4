"""The suites, in the order of their tables."""

from suites import (
    defaults,
    kernels,
    large,
    latency,
    pairs,
    progress,
    qmcount,
    restart,
    rivals,
    shared,
    small,
    stage,
    threads,
    verify,
    wide,
)

SUITES = {
    "headline": rivals.headline,
    "records": rivals.records,
    "stage": stage.run,
    "shared": shared.run,
    "latency": latency.run,
    "threads": threads.run,
    "layouts": pairs.layouts,
    "builds": pairs.builds,
    "defaults": defaults.run,
    "kernels": kernels.run,
    "wide": wide.run,
    "small": small.run,
    "large": large.run,
    "restart": restart.run,
    "progress": progress.run,
    "qmcount": qmcount.run,
    "verify": verify.run,
}
