# The command is built on the public API alone.
