"""The rules of blame. They are pure: facts go in, and verdicts or wanted experiments come out."""
