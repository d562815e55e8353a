"""The LLM judge, by two methods: `whole_run`, which shows it a `transcript`, and `step_by_step`, which shows
it a `briefing` for each step. Only `endpoint` imports the OpenAI client, and only when a judge is configured.
"""
