"""Decides which traces are due, and takes them from the spool through a worker to the export queues."""
