"""What every build may count on. The policy service grants it, and the cage service makes it."""

BUILDER_ID = 1000  # The build's uid and gid as it sees them, whoever started it.
HOSTNAME = "cage"

WRITABLE = (b"/src", b"/out", b"/tmp")
DEVICES = (b"/dev/null", b"/dev/zero", b"/dev/full", b"/dev/random", b"/dev/urandom")
# /proc is writable because `>/dev/stderr` asks to create a file there, though it never does.
PRIVATE = (b"/dev/shm", b"/dev/pts", b"/proc")

# Made anew for each run: the root's directories of these names never show.
REPLACED = (b"/src", b"/out", b"/dev", b"/proc")
# The root's directories of these names show only what a grant names in them.
HIDDEN = (b"/home", b"/root", b"/run", b"/sys", b"/tmp", b"/var/tmp")

MADE_UP = {
    b"/etc/passwd": (
        f"root:x:0:0:root:/root:/bin/sh\nbuilder:x:{BUILDER_ID}:{BUILDER_ID}:builder:/tmp:/bin/sh\n"
        "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"
    ),
    b"/etc/group": f"root:x:0:\nbuilder:x:{BUILDER_ID}:\nnogroup:x:65534:\n",
    b"/etc/hostname": f"{HOSTNAME}\n",
    b"/etc/hosts": (
        # One address a name: with two, musl and Go rank them by connecting to each, which would be debt.
        f"127.0.0.1 localhost\n127.0.1.1 {HOSTNAME}\n::1 ip6-localhost ip6-loopback\n"
        # But glibc goes on to DNS for a name that has no address of the family asked for, which would be debt too.
        # It alone reads a line that starts with a form feed.
        f"\f::1 localhost\n\f::1 {HOSTNAME}\n"
    ),
    b"/etc/host.conf": "",  # Without `multi on`, glibc takes the first line that fits, and has nothing to rank.
    b"/etc/gai.conf": "",
    # With DNS on, looking up an outside name is a recorded attempt, and not a silent failure.
    b"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    b"/etc/resolv.conf": "nameserver 127.0.0.1\noptions attempts:1\n",
}

ENVIRONMENT = {
    b"PATH": b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    b"HOME": b"/tmp",
    b"LC_ALL": b"C",
    b"SOURCE_DATE_EPOCH": b"315532800",  # 1980, the earliest time that a zip file can hold.
    b"GIT_CONFIG_NOSYSTEM": b"1",
    b"PYTHONDONTWRITEBYTECODE": b"1",
}

CANARY_PREFIX = b"cagework-canary-"
