/* Exchanges SSH identification lines on descriptor 0, and tells its monitor on descriptor 3 what it heard. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CONNECTION = 0, MONITOR = 3 };

int main(void) {
    static const char ours[] = "SSH-2.0-cagework_example\r\n";
    char theirs[256] = {0}, rest[4096];
    if (write(CONNECTION, ours, strlen(ours)) < 0) return 1;
    for (size_t length = 0; length < sizeof theirs - 1 && !strchr(theirs, '\n'); length++)
        if (read(CONNECTION, theirs + length, 1) != 1) return 1;
    if (strncmp(theirs, "SSH-2.0-", 8) || write(MONITOR, theirs, strcspn(theirs, "\r\n")) < 0) return 1;
    /* Closing with unread bytes would reset the connection, perhaps before the client has read our line. */
    shutdown(CONNECTION, SHUT_WR);
    while (read(CONNECTION, rest, sizeof rest) > 0) continue;
    return 0;
}
