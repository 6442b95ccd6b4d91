"""The kernel's settings."""

# With these, only a holder of CAP_SYS_ADMIN gets a user namespace that is of any use.
APPARMOR_RESTRICTS = "kernel.apparmor_restrict_unprivileged_userns"
DEBIAN_PERMITS = "kernel.unprivileged_userns_clone"


def read(name: str) -> str:
    """Empty for one that this kernel lacks, or does not show us."""
    try:
        with open(f"/proc/sys/{name.replace('.', '/')}") as file:
            return file.read().strip()
    except OSError:
        return ""
