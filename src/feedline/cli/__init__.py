"""The `feedline` command. `app` declares the commands, and each imports its module only when it runs."""
