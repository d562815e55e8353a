"""The LLM judge.

It has two methods: `whole_run` shows it a `transcript`, and `step_by_step` a `briefing` for each step.
`inquiry` prepares the questions, `triage` shares out the budget, and `judge` asks.
"""
