"""Write a new history, and erase the old one."""
