/out/checksum: checksum.c
	$(CC) -O2 -o $@ $< -lz
