"""What a program loads when it starts, worked out by reading files and never by running them."""
