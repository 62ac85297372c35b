"""What both engines need of the random effects: their mode, curvature and draws."""
