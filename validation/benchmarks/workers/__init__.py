"""What runs in the timed processes: each reads jobs as lines of JSON, and answers them."""
