"""What is known of a pull request, and the outbox of what is to be told to it."""
