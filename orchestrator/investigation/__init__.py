"""Getting the evidence that triage wants: stored results, hidden runs, bisection and waivers."""
