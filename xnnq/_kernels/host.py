"""What Linux tells about the limits of this process. Elsewhere, nothing is found."""

import os
import re
from collections.abc import Iterator

_FORKED_WITHOUT_EXEC = 0x40  # the kernel's PF_FORKNOEXEC


def cpu_quota(process: str = "/proc/self") -> int:
    """The CPUs' worth of time that control groups allow, rounded up, or 0 for no limit."""
    try:
        quotas = [_quota_in(folder) for folder in _cpu_groups(process)]
    except (ValueError, IndexError):  # a layout that is not Linux's must not stop the import
        return 0
    return min(filter(None, quotas), default=0)


def may_have_lost_workers(process: str = "/proc/self") -> bool:
    """Whether this is a forked child that has libgomp already, whose threads were the parent's."""
    fields = _read(f"{process}/stat").rpartition(")")[2].split()
    is_forked = len(fields) > 6 and int(fields[6]) & _FORKED_WITHOUT_EXEC != 0
    return is_forked and "libgomp" in _read(f"{process}/maps")


def _cpu_groups(process: str) -> Iterator[str]:
    """The folders of the process's group and of those around it, since each one's limit binds."""
    groups = {}  # by controller; version 2 names none
    for line in _read(f"{process}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        groups.update(dict.fromkeys(controllers.split(","), path))
    for line in _read(f"{process}/mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        if system.startswith("cgroup2 "):
            group = groups.get("")
        elif system.startswith("cgroup ") and "cpu" in system.split()[-1].split(","):
            group = groups.get("cpu")
        else:
            continue
        root, folder = map(_unescaped, mount.split()[3:5])
        yield folder
        # A container may see only its own group mounted, and yet be told the host's path to it.
        names = os.path.relpath(group or root, root).split("/")
        for name in names if names[0] not in (".", "..") else ():
            folder = f"{folder}/{name}"
            yield folder


def _quota_in(folder: str) -> int:
    words = _read(f"{folder}/cpu.max").split() or [
        _read(f"{folder}/cpu.cfs_{name}_us").strip() for name in ("quota", "period")
    ]
    quota, period = (int(word) if word.isdigit() else 0 for word in words)  # else "max" or -1
    return -(-quota // period) if period else 0


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
