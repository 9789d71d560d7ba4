"""What the `test`, `gtest` and `pytest` steps are made of."""
