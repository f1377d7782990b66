"""Files, threads, kernel locks and time: what every package needs of the operating system."""
