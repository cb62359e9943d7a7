"""The guide parser: turns a file, in any common format, into rounds or a clear error."""
