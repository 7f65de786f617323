"""The public functions, and the work behind each command. They join reading, building and checking."""
