"""The guide parser: turns a file, as people save them, into rounds or a clear error."""
