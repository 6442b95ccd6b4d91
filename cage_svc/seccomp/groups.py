"""Named groups of system calls. Every call is in exactly one of the basic groups."""

from cage_svc.seccomp.arch import SYSCALL_NAMES

BASIC = {
    # What any process does to itself.
    "exit": "exit exit_group restart_syscall rt_sigreturn",
    "memory": "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 mlockall munlock munlockall mseal "
    "membarrier map_shadow_stack pkey_alloc pkey_free pkey_mprotect remap_file_pages",
    "futex": "futex futex_wait futex_waitv futex_wake futex_requeue set_robust_list set_tid_address rseq "
    "rseq_slice_yield sched_yield",
    "tls": "arch_prctl get_thread_area set_thread_area",
    "time": "time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep times",
    "timers": "alarm getitimer setitimer timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime",
    "signals": "rt_sigaction rt_sigprocmask rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack pause "
    "signalfd signalfd4",
    "identity": "getpid getppid gettid getuid geteuid getgid getegid getresuid getresgid getgroups getpgid getpgrp "
    "getsid capget",
    "info": "uname sysinfo getcpu getrusage getrlimit getpriority ioprio_get sched_getaffinity sched_getattr "
    "sched_getparam sched_getscheduler sched_get_priority_max sched_get_priority_min sched_rr_get_interval",
    "random": "getrandom",
    "sandbox": "seccomp prctl",
    "landlock": "landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    # Descriptors that it already holds.
    "io": "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close close_range fstat",
    "descriptors": "dup dup2 dup3 fcntl pipe pipe2 eventfd eventfd2",
    "poll": "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2",
    "splice": "sendfile splice tee vmsplice copy_file_range",
    "sync": "fsync fdatasync sync syncfs sync_file_range fadvise64 readahead flock cachestat",
    "ioctl": "ioctl",
    "aio": "io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents",
    "memfd": "memfd_create",
    # Files.
    "open": "open openat openat2 getdents getdents64",
    "stat": "stat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getcwd chdir "
    "fchdir getxattr lgetxattr fgetxattr getxattrat listxattr llistxattr flistxattr listxattrat file_getattr",
    "modify": "creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat symlink symlinkat "
    "mknod mknodat truncate ftruncate fallocate umask",
    "chmod": "chmod fchmod fchmodat fchmodat2",
    "chown": "chown fchown lchown fchownat",
    "utime": "utime utimes utimensat futimesat",
    "setxattr": "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat "
    "file_setattr",
    "inotify": "inotify_init inotify_init1 inotify_add_watch inotify_rm_watch",
    # Sockets and other channels.
    "socket-io": "sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shutdown getsockname getpeername getsockopt "
    "setsockopt",
    "socket-new": "socket socketpair connect bind listen accept accept4",
    "sysv-ipc": "msgget msgsnd msgrcv msgctl semget semop semtimedop semctl shmget shmat shmdt shmctl",
    "mqueue": "mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
    # Processes. A filter cannot read the flags of clone3, so it stands apart.
    "fork": "fork vfork clone",
    "clone3": "clone3",
    "wait": "wait4 waitid pidfd_open",
    "exec": "execve execveat",
    "kill": "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal",
    "jobs": "setsid setpgid",
    "resources": "setrlimit prlimit64 setpriority ioprio_set sched_setaffinity sched_setattr sched_setparam "
    "sched_setscheduler",
    "numa": "get_mempolicy set_mempolicy set_mempolicy_home_node mbind",
    "credentials": "setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups capset",
    "personality": "personality",
    "debug": "ptrace process_vm_readv process_vm_writev kcmp pidfd_getfd get_robust_list process_madvise "
    "process_mrelease",
    # Ways out of a cage, or into the kernel.
    "namespaces": "unshare setns listns",
    "mount": "mount umount2 pivot_root chroot fsopen fsconfig fsmount fspick move_mount open_tree open_tree_attr "
    "mount_setattr statmount listmount",
    "io-uring": "io_uring_setup io_uring_enter io_uring_register",
    "keyring": "add_key request_key keyctl",
    "handles": "name_to_handle_at open_by_handle_at",
    "kernel": "bpf perf_event_open userfaultfd fanotify_init fanotify_mark syslog modify_ldt memfd_secret "
    "migrate_pages move_pages lsm_get_self_attr lsm_set_self_attr lsm_list_modules uprobe uretprobe",
    "admin": "reboot kexec_load kexec_file_load init_module finit_module delete_module swapon swapoff acct quotactl "
    "quotactl_fd sethostname setdomainname settimeofday clock_settime clock_adjtime adjtimex iopl ioperm vhangup",
    "obsolete": "_sysctl afs_syscall create_module epoll_ctl_old epoll_wait_old get_kernel_syms getpmsg putpmsg "
    "lookup_dcookie nfsservctl query_module security sysfs tuxcall uselib ustat vserver",
}

COMPOSITE = {
    "basic": "exit memory futex tls time signals identity info random io poll",
    "files": "open stat modify sync splice descriptors",
    "metadata": "chmod chown utime setxattr",
    "network": "socket-io socket-new",
    "ipc": "sysv-ipc mqueue memfd",
    "process": "fork wait exec kill jobs resources",
    "dangerous": "namespaces mount io-uring keyring handles kernel admin obsolete",
}

GROUPS = {name: members.split() for name, members in BASIC.items()}
GROUPS |= {name: [call for part in parts.split() for call in GROUPS[part]] for name, parts in COMPOSITE.items()}
GROUPS["all"] = list(SYSCALL_NAMES)
