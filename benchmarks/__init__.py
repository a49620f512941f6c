"""Feedline beside the fastest peer, in one table. README.md explains how to run it and add to it."""
