"""What is asked of estimates: tables, tests and predictions."""
