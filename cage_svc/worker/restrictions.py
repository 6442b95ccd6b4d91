"""The calls that no worker's policy can allow, because they would make its `ro` or `network` lines untrue."""

from cagework_core.linux import landlock
from cagework_core.values.policy import Network, Source

# Stands for the password in a compiled program, until a launch puts its own in.
PLACEHOLDER = 0x5EC2_E7A1_7A55_30D3
LAUNCH = Source(
    f"allow execve if arg5:64 == {PLACEHOLDER:#x}", "the launch's one execve: a random value takes this one's place"
)

# The ioctl families of ext4, XFS and F2FS, and the generic ones among them. They change an inode's flags, attributes,
# verity or encryption through any descriptor.
METADATA_IOCTLS = Source(
    "errno EPERM ioctl if arg1 & 0xff00 in 0x5800, 0x6600, 0x7600, 0xf500 "
    "and arg1 not in FS_IOC_GETFLAGS, FS_IOC_FSGETXATTR, FS_IOC_GETVERSION, FS_IOC_FIEMAP",
    "a cage without read-only mounts",
)

_ALWAYS = (
    Source("errno ENOSYS @io-uring", "every worker: io_uring makes calls that no filter sees"),
    Source("errno EPERM @keyring", "every worker: the account's keys, the cache's among them, have no path"),
    Source("errno EPERM ioctl if arg1 in TIOCSTI, TIOCLINUX", "every worker: typing into the caller's terminal"),
    Source(
        "errno ENOTTY ioctl if arg1 & 0xff00 in 0x9400, 0xbc00 and arg1 not in FICLONE, FICLONERANGE",
        "every worker: Landlock does not see the subvolumes and snapshots that btrfs and bcachefs make",
    ),
)
_NETWORKS = {
    # Landlock sees neither MPTCP, SCTP and raw sockets, nor a listen without a bind, nor UDP before its ABI 10.
    Network.NONE: (
        Source("errno EACCES socket socketpair if arg0 != AF_UNIX", "network none"),
        Source("errno EOPNOTSUPP sendto sendmmsg if arg3 & MSG_FASTOPEN != 0", "network none"),
        Source("errno EOPNOTSUPP sendmsg if arg2 & MSG_FASTOPEN != 0", "network none"),
    ),
    # Some families, such as vsock, belong to no network namespace.
    Network.LOOPBACK: (
        Source("errno EACCES socket if arg0 not in AF_UNIX, AF_INET, AF_INET6, AF_NETLINK", "network loopback"),
    ),
    Network.HOST: (),
}
_UNGUARDED = "this kernel's Landlock does not guard the paths of Unix sockets"
_NO_UNIX_SOCKETS = (
    Source("errno EACCES socket if arg0 == AF_UNIX", _UNGUARDED),
    # One of a pair of datagram sockets can still send to any address.
    Source("errno EACCES socketpair if arg1 & SOCK_TYPE_MASK not in SOCK_STREAM, SOCK_SEQPACKET", _UNGUARDED),
)
_WATCHED = (Source("errno ENOSYS @landlock", "evidence: a domain of the worker's own would take its denials"),)


def restrictions_for(network: Network, abi: int, *, watched: bool) -> tuple[Source, ...]:
    guards_unix_sockets = landlock.offered(abi).fs & landlock.RESOLVE_UNIX
    return (
        *_ALWAYS,
        *_NETWORKS[network],
        *(() if guards_unix_sockets else _NO_UNIX_SOCKETS),
        *(_WATCHED if watched else ()),
    )
