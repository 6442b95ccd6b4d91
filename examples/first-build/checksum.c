/* Prints the CRC-32 of standard input. It needs zlib, which its build must therefore declare. */
#include <stdio.h>
#include <zlib.h>

int main(void)
{
    unsigned char block[4096];
    uLong crc = crc32(0, NULL, 0);
    size_t length;

    while ((length = fread(block, 1, sizeof block, stdin)) > 0)
        crc = crc32(crc, block, length);
    printf("%08lx\n", crc);
    return ferror(stdin);
}
