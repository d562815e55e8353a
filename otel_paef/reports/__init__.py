"""Results for people and programs: terminal output, JSON, the page and the gate's reports."""
