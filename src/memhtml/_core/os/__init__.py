"""What every package needs: files, threads, kernel locks, time, SQLite caches and argument checks."""
