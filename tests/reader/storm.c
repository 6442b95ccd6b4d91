/* storm PROCESSES EACH PATH [distinct]: each process opens PATH, or PATH0, PATH1 and so on, and must be denied. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	long processes = atol(argv[1]), each = atol(argv[2]);
	int status, failed = 0;
	char name[4096];

	for (long process = 0; process < processes; process++) {
		if (fork())
			continue;
		for (long n = process * each; n < (process + 1) * each; n++) {
			if (argc > 4)
				snprintf(name, sizeof name, "%s%ld", argv[3], n);
			if (open(argc > 4 ? name : argv[3], O_RDONLY) != -1 || errno != EACCES)
				_exit(1);
		}
		_exit(0);
	}
	while (wait(&status) > 0)
		failed |= status;
	return !!failed;
}
