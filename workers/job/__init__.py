"""One attempt at a job: its claim, its steps in order, and what they may see."""
