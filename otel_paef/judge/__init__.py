"""The LLM judge. Only `endpoint` imports the OpenAI client, and only when a judge is configured."""
