"""What depends on the machine: files, memory, optional packages and progress bars."""
