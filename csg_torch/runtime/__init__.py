"""The process and the machine: devices, memory, threads and torch's flags."""
