"""Turns a group's runs into test cases, and keeps them in a file."""
