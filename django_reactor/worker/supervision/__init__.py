"""The command's first process, which forks the workers and replaces them."""
