"""The LLM judge, by two methods: `whole_run`, which shows it a `transcript`, and `step_by_step`, which shows
it a `briefing` for each step.

`inquiry` prepares the questions, `triage` shares out the budget, and `judge` asks.
"""
