/* Does one thing, and exits with its errno: probe OPERATION [ARGUMENT [ARGUMENT]] */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

static long reach(int type, int protocol, const char *port) {
    struct sockaddr_in to = {.sin_family = AF_INET, .sin_port = htons(atoi(port)), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int link = socket(AF_INET, type, protocol);
    return link < 0 ? -1 : connect(link, (struct sockaddr *)&to, sizeof to);
}

static long reach_unix(const char *path) {
    struct sockaddr_un to = {.sun_family = AF_UNIX};
    strncpy(to.sun_path, path, sizeof to.sun_path - 1);
    if (*path == '@') to.sun_path[0] = 0;
    int link = socket(AF_UNIX, SOCK_STREAM, 0);
    return link < 0 ? -1 : connect(link, (struct sockaddr *)&to, sizeof to.sun_family + strlen(path));
}

static void *idle(void *nothing) { return nothing; }

static long thread(void) {
    pthread_t other;
    return (errno = pthread_create(&other, NULL, idle, NULL)) || (errno = pthread_join(other, NULL)) ? -1 : 0;
}

static long child(void) {
    pid_t pid = fork();
    if (!pid) _exit(setpgid(0, 0));
    return pid < 0 ? -1 : waitpid(pid, NULL, 0);
}

static long ordinary(void) {
    char line[64], *memory = malloc(1 << 24);
    time_t now = time(NULL);
    memset(memory, 1, 1 << 24);
    strftime(line, sizeof line, "%Y", localtime(&now));
    return printf("%s\n", line) < 0 || fflush(stdout) || syscall(SYS_getrandom, memory, 8, 0) < 0 ? -1 : usleep(1);
}

static long set_flags(const char *path) {
    long flags = 0;
    int file = open(path, O_RDONLY);
    return file < 0 ? -1 : ioctl(file, _IOW('f', 2, long), (ioctl(file, _IOR('f', 1, long), &flags), &flags));
}

#define OPERATION(name, call) if (!strcmp(argv[1], name)) return (long)(call) == -1 ? errno : 0

int main(int argc, char **argv) {
    const char *a = argc > 2 ? argv[2] : "", *b = argc > 3 ? argv[3] : "";
    char buffer[256] = {0};
    struct termios modes;
    struct rlimit limit = {0, 0};
    OPERATION("ordinary", ordinary());
    OPERATION("thread", thread());
    OPERATION("fork", child());
    OPERATION("exec", execl(argv[0], argv[0], "ordinary", NULL));
    OPERATION("read", open(a, O_RDONLY));
    OPERATION("write", open(a, O_WRONLY));
    OPERATION("create", open(a, O_WRONLY | O_CREAT, 0644));
    OPERATION("create-setuid", open(a, O_WRONLY | O_CREAT, 04755));
    OPERATION("list", opendir(a) ? 0 : -1);
    OPERATION("truncate", truncate(a, 0));
    OPERATION("unlink", unlink(a));
    OPERATION("mkdir", mkdir(a, 0755));
    OPERATION("rename", rename(a, b));
    OPERATION("link", link(a, b));
    OPERATION("chmod", chmod(a, 0600));
    OPERATION("chmod-setuid", chmod(a, 04755));
    OPERATION("fchmod", fchmod(atoi(a), strtol(b, NULL, 8)));
    OPERATION("fchmodat", fchmodat(atoi(a), b, 0600, 0));
    OPERATION("chown", chown(a, getuid(), getgid()));
    OPERATION("utime", utimensat(AT_FDCWD, a, NULL, 0));
    OPERATION("xattr", setxattr(a, "user.probe", "1", 1, 0));
    OPERATION("chattr", set_flags(a));
    OPERATION("tcp", reach(SOCK_STREAM, 0, a));
    OPERATION("udp", reach(SOCK_DGRAM, 0, a));
    OPERATION("unix", reach_unix(a));
    OPERATION("signal", kill(atoi(a), 0));
    OPERATION("limit-other", syscall(SYS_prlimit64, atoi(a), RLIMIT_CORE, &limit, NULL));
    OPERATION("ptrace", ptrace(PTRACE_TRACEME, 0, 0, 0));
    OPERATION("unshare", unshare(CLONE_NEWUSER));
    OPERATION("mount", syscall(430 /* fsopen */, "tmpfs", 0));
    OPERATION("io_uring", syscall(425 /* io_uring_setup */, 1, buffer));
    OPERATION("keyring", syscall(SYS_keyctl, 0 /* GET_KEYRING_ID */, -1 /* the thread's */, 1));
    OPERATION("sysv", shmctl(0, IPC_INFO, (struct shmid_ds *)buffer));
    OPERATION("terminal", tcgetattr(0, &modes) ? -1 : tcsetattr(0, TCSANOW, &modes));
    OPERATION("inject", ioctl(0, TIOCSTI, "x"));
    return 255;
}
