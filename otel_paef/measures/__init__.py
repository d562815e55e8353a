"""PAEF's five dimensions, as plain functions and as windows over many runs."""
