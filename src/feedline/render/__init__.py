"""Plans and pixels into the outputs handed to it. No randomness."""
