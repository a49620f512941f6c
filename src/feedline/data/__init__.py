"""Dataset: named columns, views of them, and the ways to make one."""
