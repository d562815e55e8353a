"""Asks a language model, live or through batch files, in the Chat Completions format.

It knows nothing of runs or of judging. Only `client` imports the OpenAI library, and only when one is made.
"""
