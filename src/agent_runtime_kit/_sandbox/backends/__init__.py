"""How each operating system confines a program to a boundary."""
