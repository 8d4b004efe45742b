"""How many threads and how much memory the job may use."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_MOUNT = Path("/sys/fs/cgroup")


def default_threads() -> int:
    """Return the least that affinity, cgroups, OMP_NUM_THREADS and Slurm allow."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1, *_own_quotas()]
    for name in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"):
        with suppress(ValueError):
            limits.append(int(os.getenv(name, "").split(",")[0]))
    return min(limit for limit in limits if limit > 0)


@cache
def memory_limit() -> float:
    """Return the least that the machine and the enclosing cgroups allow, in bytes."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits + cgroup_memory(_MOUNT, _membership()))


def cgroup_memory(mount: Path, membership: str) -> list[int]:
    """Return the memory limit, in bytes, of each enclosing cgroup (v1 or v2) that sets one."""
    names = ("memory.max",), ("memory.limit_in_bytes",)
    return [numbers[0] for numbers in _cgroup_settings(mount, membership, "memory", *names)]


def cgroup_quotas(mount: Path, membership: str) -> list[int]:
    """Return the CPU quota, in cores, of each enclosing cgroup (v1 or v2) that sets one."""
    names = ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")
    found = _cgroup_settings(mount, membership, "cpu", *names)
    return [math.ceil(quota / period) for quota, period in found if quota > 0]


def _cgroup_settings(
    mount: Path, membership: str, controller: str, v2: tuple[str, ...], v1: tuple[str, ...]
) -> list[list[int]]:
    """Return the numbers in the files `v2` or `v1`, for each enclosing cgroup that has them."""
    settings = []
    for line in membership.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        own, names = Path(group.lstrip("/")), v1 if controllers else v2
        root = _v1_root(mount, controller) if controllers else mount
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # ValueError: "max", which is no limit
                texts = [(root / folder / name).read_text() for name in names]
                settings.append(list(map(int, " ".join(texts).split())))
    return settings


def _v1_root(mount: Path, controller: str) -> Path:
    """Find the folder by one controller: RHEL 7 lists `cpuacct,cpu` but mounts `cpu,cpuacct`."""
    folders = sorted(mount.glob(f"*{controller}*"))
    return next((path for path in folders if controller in path.name.split(",")), mount)


@cache
def _own_quotas() -> list[int]:
    return cgroup_quotas(_MOUNT, _membership())


def _membership() -> str:
    try:
        return Path("/proc/self/cgroup").read_text()
    except OSError:
        return ""
